#pragma once

#include <string_view>
#include <vector>

#include <tenon/core/list.hpp>

namespace tenon {

/// How an operator treats an axis.
enum class AxisRole : std::uint8_t {
  /// Position `i` of the outputs depends on position `i` of the inputs alone.
  mapped,
  /// Mapped, except that an input of size 1 serves every position.
  broadcast,
  /// All positions are combined into one.
  reduced,
  /// A position depends on a neighbourhood.
  windowed,
  /// Anything else.
  opaque
};

/// The axes of one node, labelled as in an einsum: axes that share a label are the same axis.
struct AxisMap {
  /// By label.
  std::vector<AxisRole> roles;
  /// For each port, the label of each of its axes.
  std::vector<Ints> inputs;
  std::vector<Ints> outputs;

  /// Makes `count` new labels.
  Ints add(AxisRole role, int count = 1);
};

/// The common statement about axes, made with `along`.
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
