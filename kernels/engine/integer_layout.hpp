#pragma once

/// How 8-bit weights are packed for an exact integer product. The layout is the same for every
/// instruction set. Unsigned weights and their zero points are stored less 128, so all are signed.
///
///     three rows of i32:  for each column, its bias, its zero point, and the sum of its weights
///                         less that zero point
///     panels of 16 columns:  weights 0 to 3 of each column, weights 4 to 7 of each column ...
///
/// The depth is a sequence of *runs*, each of which multiplies neighbouring activations, such as
/// those under one row of a filter. Runs are padded with zeros to whole words, and columns to whole
/// panels.

#include <cstdint>

namespace tenon::detail {

struct IntegerLayout {
  enum class Kind : std::uint8_t {
    full_range,
    /// All weights are from -64 to 64, so that the sum of two products fits in 16 bits.
    reduced_range,
    /// Each column reads one channel, and a run is one tap. In place of the panels, each tap has a
    /// row of words, whose low halves are the weights less their zero points.
    depthwise
  };
  static constexpr std::int64_t panel_width = 16;
  /// Of one word for each column of a panel.
  static constexpr std::int64_t step_bytes = 4 * panel_width;

  Kind kind;
  std::int64_t runs;
  std::int64_t run_length;
  std::int64_t columns;
  /// If any is not 0, one more panel follows. Its weights are 1, so it sums each row's activations.
  bool has_zero_points;

  std::int64_t run_words = (run_length + 3) / 4;
  std::int64_t panels = (columns + panel_width - 1) / panel_width;
  std::int64_t panel_bytes = runs * run_words * step_bytes;
  std::int64_t row_bytes = panels * step_bytes;

  // Offsets in bytes. The biases come first.
  std::int64_t zero_points = row_bytes;
  std::int64_t totals = 2 * row_bytes;
  std::int64_t weights = 3 * row_bytes;
  std::int64_t ones = weights + panels * panel_bytes;
  std::int64_t bytes = ones + (has_zero_points ? panel_bytes : 0);
};

}  // namespace tenon::detail
