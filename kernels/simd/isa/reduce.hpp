#pragma once

#include <utility>

#include "simd/isa/vector.hpp"

namespace tenon::detail::kernels::simd::TENON_ISA {

/// Enough independent vectors to hide the latency of an addition.
inline constexpr int strip_vectors = 4;

template <Primitive P, int Vectors>
[[gnu::noinline]] void fold_halves(Floats (&totals)[Vectors], const float* x, std::int64_t n,
                                   std::int64_t stride, std::int64_t last_count);

/// Combines `n` rows, of which the last vector has `last_count` elements.
template <Primitive P, int Vectors>
TENON_INLINE void fold_rows(Floats (&totals)[Vectors], const float* x, std::int64_t n,
                            std::int64_t stride, std::int64_t last_count) {
  if (n > 64) return fold_halves<P>(totals, x, n, stride, last_count);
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
  for (int v = 0; v < Vectors; ++v) totals[v] = sums[v];
}

/// Halving makes the rounding error of a sum grow with the logarithm of `n`.
template <Primitive P, int Vectors>
void fold_halves(Floats (&totals)[Vectors], const float* x, std::int64_t n, std::int64_t stride,
                 std::int64_t last_count) {
  const std::int64_t half = n / 2;
  Floats rest[Vectors];
  fold_rows<P>(totals, x, half, stride, last_count);
  fold_rows<P>(rest, x + half * stride, n - half, stride, last_count);
  for (int v = 0; v < Vectors; ++v) totals[v] = combine<P>(totals[v], rest[v]);
}

template <Primitive P, int Distance = width / 2, int... Lane>
TENON_INLINE float fold_lanes(Floats x, std::integer_sequence<int, Lane...> lanes) {
  if constexpr (Distance == 0) {
    return x.data[0];
  } else {
    const Floats swapped = __builtin_shufflevector(x.data, x.data, (Lane ^ Distance)...);
    return fold_lanes<P, Distance / 2>(combine<P>(x, swapped), lanes);
  }
}

template <Primitive P, int... Lane>
TENON_INLINE float fold_contiguous(const float* x, std::int64_t n,
                                   std::integer_sequence<int, Lane...> lanes) {
  constexpr std::int64_t strip = strip_vectors * width;
  Floats total(identity<P>);
  if (n >= strip) {
    Floats totals[strip_vectors];
    fold_rows<P>(totals, x, n / strip, strip, width);
    TENON_UNROLL
    for (const Floats& part : totals) total = combine<P>(total, part);
  }
  for (std::int64_t i = n / strip * strip; i < n; i += width) {
    constexpr float numbers[]{Lane...};
    const auto exists = load(numbers) < Floats(static_cast<float>(n - i));
    total = xsimd::select(exists, combine<P>(total, load(x + i, n - i)), total);
  }
  return fold_lanes<P>(total, lanes);
}

template <Primitive P>
void fold_columns(const ReduceBlock& block, const float* x, float* y) {
  for (std::int64_t left = 0; left < block.columns; left += strip_vectors * width) {
    const std::int64_t columns = smaller(block.columns - left, strip_vectors * width);
    with_constant<strip_vectors>((columns + width - 1) / width, [&]<int Vectors>() {
      Floats totals[Vectors];
      fold_rows<P>(totals, x + left, block.n, block.inner, columns - (Vectors - 1) * width);
      for (int v = 0; v < Vectors; ++v) {
        store(y + left + v * width, quotient(totals[v], Floats(block.divisor)),
              columns - v * width);
      }
    });
  }
}

template <Primitive P>
void reduce_with(const ReduceBlock& block) {
  for (std::int64_t o = 0; o < block.outer; ++o) {
    const float* x = block.x + o * block.n * block.inner;
    if (block.inner == 1) {
      block.y[o] =
          fold_contiguous<P>(x, block.n, std::make_integer_sequence<int, width>{}) / block.divisor;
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
