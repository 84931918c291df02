#pragma once

/// The one form that matrix products and all convolutions are printed in. `headers/products.hpp`
/// runs it.

#include "ahead/nest.hpp"

namespace tenon::detail::kernels::ahead {

/// Each element of y is its column's bias, plus a sum of products over the `taps` and the `depth`.
struct Contraction {
  // The strides of every axis are those of these, in this order.
  static constexpr int of_x = 0;
  static constexpr int of_weights = 1;
  static constexpr int of_y = 2;
  /// The number of a result's column among all those of y. It is the index of its bias.
  static constexpr int of_column = 3;

  /// The shapes of these say only how much memory they have.
  Operand x;
  Operand weights;
  std::optional<Operand> bias;
  Operand y;
  /// The elements that the first product reads and writes.
  std::int64_t x_start = 0;
  std::int64_t weights_start = 0;
  std::int64_t y_start = 0;

  /// Groups, batches and pixels.
  Nest outer{};
  Nest taps{};
  Axis depth{1, {0, 0, 0, 0}};
  /// They are neighbours in y. If they move x too, the contraction is depthwise.
  Axis columns{};
  /// If set, the run finds here how far into x each tap starts, as i64.
  std::optional<Address> tap_offsets{};
};

/// Prints contractions that together write all of one `y`, and differ only in their pixels and
/// taps.
void print_contractions(Code& code, const std::vector<Contraction>& parts,
                        const std::optional<MapCall>& epilogue, Scratch& scratch);

}  // namespace tenon::detail::kernels::ahead
