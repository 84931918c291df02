#pragma once

/// Derives what passes need from the ways in which an operator may declare its axes: an `axis_map`
/// hook, `axis_roles`, or simply being a formula.

#include <tenon/op/op.hpp>

namespace tenon::detail {

/// Returns the axes of input 0 that the attribute in `axis_roles` names.
Ints named_axes(const Op& op, const Ports& ports);

/// Returns the labels of a node's axes, or nothing if its operator declares none or a rank is
/// unknown.
std::optional<AxisMap> axis_map(const Op& op, const Ports& ports);

/// True for a contraction: an operator that combines several inputs and reduces an axis, as MatMul
/// and Conv do.
bool is_contraction(const AxisMap& map);

/// Returns how `op` would run if its data came transposed by `offered`, or nothing if it cannot. If
/// the offer is the identity, an answer means that the operator asks for a layout of its own.
std::optional<Relayout> relayout(const Op& op, const Ports& ports, const Permutation& offered);

}  // namespace tenon::detail
