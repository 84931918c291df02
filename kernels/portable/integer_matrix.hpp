#pragma once

/// Packs 8-bit weights as `engine/integer_layout.hpp` says, and has the reference kernels for the
/// calls on 8-bit integers.

#include <vector>

#include "portable/workers.hpp"

namespace tenon::detail::kernels {

/// The constant side of an integer product.
struct IntegerWeights {
  /// Of u8 or i8, as [columns, taps..., channels], with any strides.
  Operand codes;
  /// One for each column.
  std::vector<std::int32_t> zero_points;
  std::vector<std::int32_t> biases;
};

/// A run covers `run_length` elements of a column, unless the product is depthwise.
IntegerLayout layout_for(const IntegerWeights& weights, std::int64_t run_length, bool is_depthwise);
Tensor pack_integers(const IntegerLayout& layout, const IntegerWeights& weights);

/// The least and the greatest of 0 and some numbers. Both are NaN if any of those is.
struct Extremes {
  float least = 0;
  float greatest = 0;

  void include(const Extremes& other);
};

/// Stores the call's scale and zero point, for an input with these extremes.
void choose_quantisation(const DynamicQuantiseCall& call, const Frame& frame, Extremes extremes);

namespace portable {

[[gnu::cold]] Step prepare(const IntegerProductCall& call, const Workers& workers,
                           Scratch& scratch);
[[gnu::cold]] Step prepare(const DynamicQuantiseCall& call, const Workers& workers,
                           Scratch& scratch);

}  // namespace portable
}  // namespace tenon::detail::kernels
