#pragma once

/// What follows from an operator's statement about its axes.

#include <tenon/op/op.hpp>

namespace tenon::detail {

/// Nothing if the operator makes no statement, or a rank is unknown.
std::optional<AxisMap> axis_map(const Op& op, const Ports& ports);

/// Whether it combines several inputs and reduces an axis, as MatMul and Conv do.
bool is_contraction(const AxisMap& map);

/// How `op` would run if its data came transposed by `offered`; nothing if it cannot. An operator
/// that answers an offer of the identity is asking for a layout of its own.
std::optional<Relayout> relayout(const Op& op, const Ports& ports, const Permutation& offered);

}  // namespace tenon::detail
