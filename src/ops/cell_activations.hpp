#pragma once

#include <tenon/ops/recurrent.hpp>

namespace tenon::detail {

using Activation = std::function<AnyValue(const AnyValue&)>;

/// Those of one direction: for the gates, the candidate and the memory, as far as the cell has
/// them. Throws if the layer's list is not valid.
std::vector<Activation> cell_activations(const ops::Recurrent& layer, int direction);

}  // namespace tenon::detail
