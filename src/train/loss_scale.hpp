#pragma once

/// Dynamic loss scaling. Gradients below 6e-8 vanish in f16, so the loss is multiplied by as large
/// a scale as lets none overflow, and the gradients are divided by it again in f32.

#include <tenon/graph/graph.hpp>

namespace tenon::detail {

/// Adds the variable that holds the scale.
AnyValue add_loss_scale(Graph& graph);

/// Divides the gradients by the scale, and adds the nodes that adapt it. Returns a boolean that is
/// true if a gradient is not finite, so that the step must be skipped.
AnyValue unscale(std::vector<AnyValue>& gradients, const AnyValue& scale);

}  // namespace tenon::detail
