#pragma once

#include <tenon/graph/graph.hpp>

namespace tenon::detail {

/// Differentiates one node, by its operator's `gradient` hook or else from its body, and returns
/// the gradient of each input. That is empty for zero, or has the input's dtype and a shape that
/// broadcasts to the input's. The gradients in `outputs` may be of that form too.
/// `saves_memory` is for any loops in it. Throws NotKnown if a rule needs a size that is open.
std::vector<AnyValue> input_gradients(const Op& op, const std::vector<Backward::Input>& inputs,
                                      std::vector<Backward::Output> outputs, bool saves_memory);

/// Expands a composition, down to the parts that have rules of their own.
Graph parts_to_differentiate(const Op& op, const Ports& ports, const Registry& registry);

std::vector<AnyValue> inputs_of(const Backward& node);
Ports ports_of(const Backward& node);

}  // namespace tenon::detail
