#pragma once

#include "simd/isa/vector.hpp"

namespace tenon::detail::kernels::simd::TENON_ISA {

/// Enough independent vectors to hide the latency of an addition.
inline constexpr int strip_vectors = 4;

template <int Vectors>
struct Strip {
  Floats at[Vectors];
};

/// Combines `n` rows, of which the last vector has `last_count` elements. Halving long runs makes
/// the rounding error of a sum grow with the logarithm of `n`.
template <Primitive P, int Vectors>
Strip<Vectors> fold_rows(const float* x, std::int64_t n, std::int64_t stride,
                         std::int64_t last_count) {
  Strip<Vectors> totals;
  if (n > 64) {
    const std::int64_t half = n / 2;
    totals = fold_rows<P, Vectors>(x, half, stride, last_count);
    const auto rest = fold_rows<P, Vectors>(x + half * stride, n - half, stride, last_count);
    for (int v = 0; v < Vectors; ++v) totals.at[v] = combine<P>(totals.at[v], rest.at[v]);
    return totals;
  }
  Floats sums[Vectors];
  TENON_UNROLL
  for (int v = 0; v < Vectors; ++v) sums[v] = Floats(identity<P>);
  for (std::int64_t i = 0; i < n; ++i) {
    TENON_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const std::int64_t count = v + 1 < Vectors ? width : last_count;
      sums[v] = combine<P>(sums[v], load(x + i * stride + v * width, count));
    }
  }
  TENON_UNROLL
  for (int v = 0; v < Vectors; ++v) totals.at[v] = sums[v];
  return totals;
}

template <Primitive P>
TENON_INLINE float combine_scalars(float a, float b) {
  if constexpr (P == Primitive::add) return a + b;
  if constexpr (P == Primitive::mul) return a * b;
  return (P == Primitive::min ? a < b : a > b) || __builtin_isnan(a) ? a : b;
}

template <Primitive P>
float fold_contiguous(const float* x, std::int64_t n) {
  constexpr std::int64_t strip = strip_vectors * width;
  Floats total(identity<P>);
  if (n >= strip) {
    const auto totals = fold_rows<P, strip_vectors>(x, n / strip, strip, width);
    for (const Floats& part : totals.at) total = combine<P>(total, part);
  }
  std::int64_t i = n / strip * strip;
  for (; i + width <= n; i += width) total = combine<P>(total, load(x + i));

  float result = identity<P>;
  if (i > 0) {
    float lanes[width];
    store(lanes, total);
    TENON_UNROLL
    for (std::int64_t half = width / 2; half > 0; half /= 2) {
      for (std::int64_t j = 0; j < half; ++j)
        lanes[j] = combine_scalars<P>(lanes[j], lanes[j + half]);
    }
    result = lanes[0];
  }
  for (; i < n; ++i) result = combine_scalars<P>(result, x[i]);
  return result;
}

template <Primitive P>
void fold_columns(const ReduceBlock& block, const float* x, float* y) {
  for (std::int64_t left = 0; left < block.columns; left += strip_vectors * width) {
    const std::int64_t columns = smaller(block.columns - left, strip_vectors * width);
    with_constant<strip_vectors>((columns + width - 1) / width, [&]<int Vectors>() {
      const auto totals =
          fold_rows<P, Vectors>(x + left, block.n, block.inner, columns - (Vectors - 1) * width);
      for (int v = 0; v < Vectors; ++v) {
        store(y + left + v * width, totals.at[v] / Floats(block.divisor), columns - v * width);
      }
    });
  }
}

template <Primitive P>
void reduce_with(const ReduceBlock& block) {
  for (std::int64_t o = 0; o < block.outer; ++o) {
    const float* x = block.x + o * block.n * block.inner;
    if (block.inner == 1) {
      block.y[o] = fold_contiguous<P>(x, block.n) / block.divisor;
    } else {
      fold_columns<P>(block, x, block.y + o * block.inner);
    }
  }
}

inline void reduce(const ReduceBlock& block) {
  switch (block.combine) {
    case Primitive::mul: return reduce_with<Primitive::mul>(block);
    case Primitive::min: return reduce_with<Primitive::min>(block);
    case Primitive::max: return reduce_with<Primitive::max>(block);
    default: return reduce_with<Primitive::add>(block);
  }
}

}  // namespace tenon::detail::kernels::simd::TENON_ISA
