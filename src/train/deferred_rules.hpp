#pragma once

#include <tenon/graph/graph.hpp>

namespace tenon::detail {

/// The gradients of a node that has deferred attributes, which its `gradient` hook could not read.
/// The outputs' gradients must have their full shapes. Throws NotKnown if there is no rule.
std::vector<AnyValue> deferred_gradients(const Op& op, const Backward& node);

}  // namespace tenon::detail
