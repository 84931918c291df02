#pragma once

/// Depthwise convolutions of the usual sizes, which load each input once for all its taps in a row.

#include "cpu/isa/vector.hpp"

namespace tenon::detail::kernels::simd::TENON_ISA {

/// One vector of channels, for `Pixels` pixels from `first`.
template <int Side, int Stride, int Pixels>
TENON_INLINE void slide_stencil(const StencilRow& row, std::int64_t first, std::int64_t channel) {
  constexpr int columns = (Pixels - 1) * Stride + Side;
  const std::int64_t left = first * Stride - row.pad;
  const std::int64_t pixel = row.output.stride;
  const Floats bias = row.output.bias ? load(row.output.bias + channel) : Floats(0.0F);
  Floats sums[Pixels][1];
  TENON_UNROLL
  for (int p = 0; p < Pixels; ++p) sums[p][0] = bias;

  const float* weights = row.weights + channel * Side * Side;
  for (std::int64_t r = 0; r < row.rows; ++r, weights += Side * width_of<float>) {
    Floats taps[Side];
    TENON_UNROLL
    for (int t = 0; t < Side; ++t) taps[t] = load(weights + t * width_of<float>);
    std::int64_t at = (r * row.width + left) * pixel + channel;
    TENON_UNROLL
    for (int c = 0; c < columns; ++c, at += pixel) {
      if (c < Side - 1 && left + c < 0) continue;
      if (c > columns - Side && left + c >= row.width) continue;
      const Floats value = in_register(load(row.x + at));
      TENON_UNROLL
      for (int t = c % Stride; t < Side; t += Stride) {
        const int p = (c - t) / Stride;
        if (t <= c && p < Pixels) sums[p][0] = multiply_add(value, taps[t], sums[p][0]);
      }
    }
  }
  finish(sums, row.output, first * pixel + channel, width_of<float>);
}

/// The last tile overlaps the one before it, if it would be short.
template <int Side, int Stride, int Pixels>
[[gnu::noinline]] void stencil_tiles(const StencilRow& shared) {
  const StencilRow row = shared;
  for (std::int64_t first = 0; first < row.pixels; first += Pixels) {
    for (std::int64_t channel = 0; channel < row.channels; channel += width_of<float>) {
      slide_stencil<Side, Stride, Pixels>(row, smaller(first, row.pixels - Pixels), channel);
    }
  }
}

template <int Side, int Stride>
void stencil(const StencilRow& row) {
  constexpr std::int64_t narrow = StencilRow::least_pixels;
  constexpr std::int64_t wide = 7;
  // A tile costs about two pixels more than it has.
  const auto cost = [&](std::int64_t tile) { return (row.pixels + tile - 1) / tile * (tile + 2); };
  if (row.pixels >= wide && cost(wide) <= cost(narrow)) {
    stencil_tiles<Side, Stride, wide>(row);
  } else {
    stencil_tiles<Side, Stride, narrow>(row);
  }
}

}  // namespace tenon::detail::kernels::simd::TENON_ISA
