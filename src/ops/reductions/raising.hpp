#pragma once

/// The rules of `raise_operators`, and what they share. They work on open sizes too, where a
/// comparison becomes a guard.

#include <tenon/graph/rule.hpp>

namespace tenon::detail {

/// The kernel of LayerNorm adds a row's squares one after another.
inline constexpr std::int64_t longest_normalised_row = 16384;

inline bool is_last_axis(const Shape& shape, std::int64_t axis) {
  return shape.rank() > 0 && (axis == -1 || axis == shape.rank() - 1);
}

namespace raising {

std::vector<Rule> softmax_rules();
std::vector<Rule> normalisation_rules();
std::vector<Rule> rotary_rules();
/// Those three. The rules for attention belong to MatMul, and are linked only with it.
std::vector<Rule> common_rules();

template <class D, class... Inputs>
Pattern of(const Inputs&... inputs) {
  return Pattern::of<D>(inputs...);
}

/// The value of an f32 constant that has one element, and otherwise NaN.
double number(const AnyValue& value);

/// Whether two shapes have the same extents. Throws NotKnown if that cannot be told.
bool agree(const Shape& a, const Shape& b);

/// An input of the node that computes `value`. A rule may read it in place of `value` even if the
/// pattern does not reach it. So this returns nothing for a variable, which may since have changed.
AnyValue source_of(const AnyValue& value, int input = 0);

/// Whether `value` is its source under another shape.
bool is_view(const AnyValue& value);
/// Whether `value` is its source, broadcast.
bool is_broadcast(const AnyValue& value);

/// Adds `op` under the name of the node that the rule replaces, and returns its first output.
AnyValue replacement(const Match& m, const Op& op, const std::vector<AnyValue>& inputs);

}  // namespace raising
}  // namespace tenon::detail
