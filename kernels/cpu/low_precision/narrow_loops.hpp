#pragma once

/// The inner loops of products with narrow matrices. As in `inner_loops.hpp`, only plain data
/// crosses this boundary.

#include <cstddef>

#include "cpu/inner_loops.hpp"
#include "engine/narrow_layout.hpp"

namespace tenon::detail::kernels::simd {

/// Some columns of a narrow matrix. The first is a multiple of a vector's width.
struct NarrowColumns {
  const NarrowLayout& layout;
  const std::byte* matrix;
  std::int64_t first;
  std::int64_t count;
};

/// At most 32 neighbouring activations, rounded to bytes that share a scale.
struct RoundedStrip {
  static constexpr std::int64_t longest = 32;

  std::int8_t codes[longest];
  float scale;
  /// Of the codes.
  float sum;
  /// What the symmetric zero point adds to a dot product with them.
  std::int32_t centring;
};

struct NarrowLoops {
  /// The rows in a tile of rounded activations, which is [strips, rows]. The last may have fewer.
  std::int64_t tile_rows;
  /// Writes the weights as a matrix of f32 with a row for each step of the padded depth, and
  /// columns that are padded to whole vectors.
  void (*widen)(const NarrowColumns&, float* to, std::int64_t stride);
  /// For one row, which is padded with zeros to whole blocks.
  void (*multiply_row)(const float* x, const NarrowColumns&, const Output<float>&);
  /// Rounds such a row to strips that lie `stride` apart.
  void (*round_row)(const float* x, const NarrowLayout&, RoundedStrip* to, std::int64_t stride);
  /// For whole tiles of rounded rows. The first column is a multiple of 32.
  void (*multiply_rounded)(const RoundedStrip* x, std::int64_t rows, const NarrowColumns&,
                           const Output<float>&);
};

}  // namespace tenon::detail::kernels::simd
