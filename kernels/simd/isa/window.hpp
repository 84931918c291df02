#pragma once

/// Windows that keep channels apart: depthwise convolution and pooling.

#include "simd/isa/vector.hpp"

namespace tenon::detail::kernels::simd::TENON_ISA {

enum class Filter : std::uint8_t { weighted, max, mean };

/// One vector of channels, of which `count` exist, for `Pixels` pixels.
template <Filter F, int Pixels>
TENON_INLINE void filter_channels(const WindowRun& run, std::int64_t first, std::int64_t channel,
                                  std::int64_t count) {
  Floats start(F == Filter::max ? identity<Primitive::max> : 0.0F);
  if (run.output.bias != nullptr) start = load(run.output.bias + channel, count);
  Floats sums[Pixels][1];
  TENON_UNROLL
  for (int p = 0; p < Pixels; ++p) sums[p][0] = start;

  const float* x = run.x + first * run.x_stride + channel;
  if (run.tap_count > 0) {
    // Only the last tap reads a row that earlier windows have not brought into cache.
    const std::uintptr_t last = address_of(x + run.taps[run.tap_count - 1].x);
    TENON_UNROLL
    for (int p = Pixels; p < 2 * Pixels; ++p) prefetch(last + p * run.x_stride * sizeof(float));
  }
  for (const Tap* tap = run.taps; tap != run.taps + run.tap_count; ++tap) {
    Floats weight(0.0F);
    if constexpr (F == Filter::weighted) {
      weight = load(run.weights + channel * run.filter_size + tap->weight);
    }
    TENON_UNROLL
    for (int p = 0; p < Pixels; ++p) {
      const Floats value = load(x + p * run.x_stride + tap->x, count);
      Floats& sum = sums[p][0];
      if constexpr (F == Filter::weighted) sum = xsimd::fma(value, weight, sum);
      if constexpr (F == Filter::max) sum = combine<Primitive::max>(sum, value);
      if constexpr (F == Filter::mean) sum += value;
    }
  }
  if constexpr (F == Filter::mean) {
    TENON_UNROLL
    for (int p = 0; p < Pixels; ++p) sums[p][0] = quotient(sums[p][0], Floats(run.divisor));
  }
  finish(sums, run.output, first * run.output.stride + channel, count);
}

/// Copies the run, so that the compiler knows that no store changes it.
template <Filter F, int Pixels>
[[gnu::noinline]] void filter_tile(const WindowRun& shared, std::int64_t first) {
  const WindowRun run = shared;
  std::int64_t channel = 0;
  for (; channel + width <= run.channels; channel += width) {
    filter_channels<F, Pixels>(run, first, channel, width);
  }
  if (channel < run.channels) {
    filter_channels<F, Pixels>(run, first, channel, run.channels - channel);
  }
}

template <Filter F>
void filter(const WindowRun& run) {
  for_each_tile<F == Filter::weighted ? 8 : 4>(
      run.pixels, [&]<int Pixels>(std::int64_t first) { filter_tile<F, Pixels>(run, first); });
}

}  // namespace tenon::detail::kernels::simd::TENON_ISA
