#pragma once

/// Windows that keep channels apart: depthwise convolution, pooling and its gradient.

#include "cpu/isa/vector.hpp"
#include "engine/long_sums.hpp"

namespace tenon::detail::kernels::simd::TENON_ISA {

enum class Filter : std::uint8_t { weighted, max, mean };

template <Filter F, int Pixels>
TENON_INLINE void add_taps(Floats (&sums)[Pixels][1], const WindowRun& run, const Tap* tap,
                           const Tap* end, const float* x, std::int64_t channel,
                           std::int64_t count) {
  for (; tap != end; ++tap) {
    Floats weight(0.0F);
    if constexpr (F == Filter::weighted) {
      weight = load(run.weights + channel * run.filter_size + tap->weight);
    }
    TENON_UNROLL
    for (int p = 0; p < Pixels; ++p) {
      const Floats value = load(x + p * run.x_stride + tap->x, count);
      Floats& sum = sums[p][0];
      if constexpr (F == Filter::weighted) sum = multiply_add(value, weight, sum);
      if constexpr (F == Filter::max) sum = combine<Primitive::max>(sum, value);
      if constexpr (F == Filter::mean) sum += value;
    }
  }
}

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
  add_taps<F>(sums, run, run.taps, run.taps + run.tap_count, x, channel, count);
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
  for (; channel + width_of<float> <= run.channels; channel += width_of<float>) {
    filter_channels<F, Pixels>(run, first, channel, width_of<float>);
  }
  if (channel < run.channels) {
    filter_channels<F, Pixels>(run, first, channel, run.channels - channel);
  }
}

/// The sums over the taps from `first` up to `last`, by halves, so that no running sum is long.
template <Filter F, int Pixels>
[[gnu::noinline]] void sum_pairwise(Floats (&totals)[Pixels][1], const WindowRun& run,
                                    const Tap* first, const Tap* last, const float* x,
                                    std::int64_t channel) {
  Floats sums[Pixels][1];
  if (last - first > longest_run) {
    const Tap* middle = first + (last - first) / 2;
    sum_pairwise<F>(totals, run, first, middle, x, channel);
    sum_pairwise<F>(sums, run, middle, last, x, channel);
    for (int p = 0; p < Pixels; ++p) totals[p][0] += sums[p][0];
    return;
  }
  TENON_UNROLL
  for (auto& sum : sums) sum[0] = Floats(0.0F);
  add_taps<F>(sums, run, first, last, x, channel, run.channels - channel);
  TENON_UNROLL
  for (int p = 0; p < Pixels; ++p) totals[p][0] = sums[p][0];
}

/// Like `filter_tile`, for windows of many taps.
template <Filter F, int Pixels>
[[gnu::noinline]] void filter_long_tile(const WindowRun& run, std::int64_t first) {
  for (std::int64_t channel = 0; channel < run.channels; channel += width_of<float>) {
    const std::int64_t count = run.channels - channel;
    Floats sums[Pixels][1];
    sum_pairwise<F>(sums, run, run.taps, run.taps + run.tap_count,
                    run.x + first * run.x_stride + channel, channel);
    const Floats bias = run.output.bias ? load(run.output.bias + channel, count) : Floats(0.0F);
    for (int p = 0; p < Pixels; ++p) {
      Floats pixel[1][1]{{quotient(sums[p][0], Floats(run.divisor)) + bias}};
      finish(pixel, run.output, (first + p) * run.output.stride + channel, count);
    }
  }
}

template <Filter F>
void filter(const WindowRun& run) {
  std::int64_t done = 0;
  if constexpr (F != Filter::max) {
    if (run.tap_count > longest_run) {
      constexpr int pixels = F == Filter::weighted ? 8 : 4;
      for (; done + pixels <= run.pixels; done += pixels) filter_long_tile<F, pixels>(run, done);
      for (; done < run.pixels; ++done) filter_long_tile<F, 1>(run, done);
      return;
    }
  }
  if constexpr (F == Filter::weighted) {
    for (; done + 8 <= run.pixels; done += 8) filter_tile<F, 8>(run, done);
  }
  if (done == run.pixels) return;
  for_each_tile<4>(run.pixels - done, [&]<int Pixels>(std::int64_t first) {
    filter_tile<F, Pixels>(run, done + first);
  });
}

/// For one window and one vector of channels, of which `count` exist.
template <Filter F>
TENON_INLINE void unpool_channels(const UnpoolRun& run, std::int64_t pixel, std::int64_t channel,
                                  std::int64_t count) {
  const std::int64_t at = pixel * run.x_stride + channel;
  const Floats gradient = load(run.gradient + pixel * run.channels + channel, count);
  const auto add = [&](std::int64_t tap, Floats amount) {
    float* y = run.y + (at + run.taps[tap].x);
    store(y, load(y, count) + amount, count);
  };
  if constexpr (F == Filter::mean) {
    const Floats share = quotient(gradient, Floats(run.divisor));
    for (std::int64_t tap = 0; tap < run.tap_count; ++tap) add(tap, share);
  } else {
    const auto value = [&](std::int64_t tap) {
      return load(run.x + (at + run.taps[tap].x), count);
    };
    Floats largest = value(0);
    for (std::int64_t tap = 1; tap < run.tap_count; ++tap) {
      largest = combine<Primitive::max>(largest, value(tap));
    }
    Floats unclaimed = gradient;
    for (std::int64_t tap = 0; tap < run.tap_count; ++tap) {
      const Floats candidate = value(tap);
      const auto wins = (candidate == largest) | xsimd::isnan(candidate);
      add(tap, xsimd::select(wins, unclaimed, Floats(0.0F)));
      unclaimed = xsimd::select(wins, Floats(0.0F), unclaimed);
    }
  }
}

template <Filter F>
void unpool(const UnpoolRun& shared) {
  constexpr std::int64_t width = width_of<float>;
  const UnpoolRun run = shared;
  for (std::int64_t pixel = 0; pixel < run.pixels; ++pixel) {
    std::int64_t channel = 0;
    for (; channel + width <= run.channels; channel += width) {
      unpool_channels<F>(run, pixel, channel, width);
    }
    if (channel < run.channels) unpool_channels<F>(run, pixel, channel, run.channels - channel);
  }
}

}  // namespace tenon::detail::kernels::simd::TENON_ISA
