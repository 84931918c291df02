#pragma once

/// Lets an operator declare how it treats each axis. Shape inference, layout optimisation, tiling
/// and streaming all work from these declarations. Most operators need one line:
///
///     static constexpr auto axis_roles = along("axis", AxisRole::reduced);

#include <string_view>

#include <tenon/core/list.hpp>
#include <tenon/core/recycled.hpp>

namespace tenon {

/// How an operator treats an axis.
enum class AxisRole : std::uint8_t {
  /// Position `i` of the outputs depends on position `i` of the inputs alone.
  mapped,
  /// The axis is mapped, except that an input of size 1 serves every position.
  broadcast,
  /// All positions are combined into one.
  reduced,
  /// A position depends on a neighbourhood.
  windowed,
  /// Passes may assume nothing about the axis.
  opaque
};

/// Labels the axes of one node as an einsum does: axes that share a label are the same axis. A
/// matrix product has the inputs {0, 2} and {2, 1} and the output {0, 1}, where 2 is reduced.
struct AxisMap {
  /// The role of each label.
  detail::RecycledVector<AxisRole> roles;
  /// For each port, the label of each of its axes.
  detail::RecycledVector<Ints> inputs;
  detail::RecycledVector<Ints> outputs;

  /// Returns `count` new labels, which have this role.
  Ints add(AxisRole role, int count = 1);
};

/// What `along` returns.
struct Along {
  std::string_view attribute{};
  AxisRole role = AxisRole::opaque;
};

/// States that the axes of input 0 which `attribute` names have `role`, and that all others are
/// mapped. The attribute is an integer or a list of them; an empty list names every axis.
///
/// The operator then runs on transposed tensors as they are, with the attribute adjusted. Inputs of
/// input 0's rank and the outputs follow it; inputs of another rank are left alone.
constexpr Along along(std::string_view attribute, AxisRole role) { return {attribute, role}; }

}  // namespace tenon
