#pragma once

#include <utility>

#include "cpu/isa/vector.hpp"

namespace tenon::detail::kernels::simd::TENON_ISA {

/// Enough independent vectors to hide the latency of an addition.
inline constexpr int strip_vectors = 4;

template <class Total>
inline constexpr std::make_integer_sequence<int, width_of<Total>> lanes_of;

/// Like `load`, but converts to `Total`, which may be twice as wide.
template <class Total, class T>
TENON_INLINE Vector<Total> load_as(const T* from, std::int64_t count) {
  if constexpr (sizeof(Total) == sizeof(T)) {
    return load(from, count);
  } else {
    typedef float Half __attribute__((vector_size(sizeof(Floats) / 2)));  // NOLINT(*-use-using)
    Half half;
    if (count >= width_of<Total>) {
      __builtin_memcpy(&half, from, sizeof half);
    } else {
      const Floats part = load(from, count);
      __builtin_memcpy(&half, &part.data, sizeof half);
    }
#if defined(__AVX512F__)
    return _mm512_cvtps_pd(half);
#elif defined(__AVX2__)
    return _mm256_cvtps_pd(half);
#else
    return __builtin_convertvector(half, decltype(Vector<Total>::data));
#endif
  }
}

template <Primitive P, class T, class Source>
[[gnu::noinline]] void reduce_halves(Vector<T>* totals, const Source* x, std::int64_t n,
                                     std::int64_t stride, std::int64_t last_count, int vectors);

/// Combines `n` rows, of which the last vector has `last_count` elements.
template <Primitive P, int Vectors, class T, class Source>
[[gnu::noinline]] void reduce_rows(Vector<T>* totals, const Source* x, std::int64_t n,
                                   std::int64_t stride, std::int64_t last_count) {
  if (n > 64) return reduce_halves<P>(totals, x, n, stride, last_count, Vectors);
  Vector<T> sums[Vectors];
  TENON_UNROLL
  for (int v = 0; v < Vectors; ++v) sums[v] = Vector<T>(identity<P>);
  for (std::int64_t i = 0; i < n; ++i) {
    TENON_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      const std::int64_t count = v + 1 < Vectors ? width_of<T> : last_count;
      sums[v] = combine<P>(sums[v], load_as<T>(x + i * stride + v * width_of<T>, count));
    }
  }
  TENON_UNROLL
  for (int v = 0; v < Vectors; ++v) totals[v] = sums[v];
}

/// Halving makes the rounding error of a sum grow with the logarithm of `n`.
template <Primitive P, class T, class Source>
[[gnu::noinline]] void reduce_halves(Vector<T>* totals, const Source* x, std::int64_t n,
                                     std::int64_t stride, std::int64_t last_count, int vectors) {
  auto* reduce_half = reduce_rows<P, 1, T, Source>;
  with_constant<strip_vectors>(
      vectors, [&]<int Vectors>() { reduce_half = reduce_rows<P, Vectors, T, Source>; });
  const std::int64_t half = n / 2;
  Vector<T> rest[strip_vectors];
  reduce_half(totals, x, half, stride, last_count);
  reduce_half(rest, x + half * stride, n - half, stride, last_count);
  for (int v = 0; v < vectors; ++v) totals[v] = combine<P>(totals[v], rest[v]);
}

template <Primitive P, int Distance, class T, int... Lane>
TENON_INLINE T reduce_lanes(Vector<T> x, std::integer_sequence<int, Lane...> lanes) {
  if constexpr (Distance == 0) {
    return x.data[0];
  } else {
    const Vector<T> swapped = __builtin_shufflevector(x.data, x.data, (Lane ^ Distance)...);
    return reduce_lanes<P, Distance / 2>(combine<P>(x, swapped), lanes);
  }
}

template <Primitive P, class T, class Source, int... Lane>
TENON_INLINE T reduce_contiguous(const Source* x, std::int64_t n,
                                 std::integer_sequence<int, Lane...> lanes) {
  constexpr std::int64_t strip = strip_vectors * width_of<T>;
  Vector<T> total(identity<P>);
  if (n >= strip) {
    Vector<T> totals[strip_vectors];
    reduce_rows<P, strip_vectors>(totals, x, n / strip, strip, width_of<T>);
    TENON_UNROLL
    for (const Vector<T>& part : totals) total = combine<P>(total, part);
  }
  for (std::int64_t i = n / strip * strip; i < n; i += width_of<T>) {
    constexpr T numbers[]{Lane...};
    const auto exists = load(numbers) < Vector<T>(static_cast<T>(n - i));
    total = xsimd::select(exists, combine<P>(total, load_as<T>(x + i, n - i)), total);
  }
  return reduce_lanes<P, width_of<T> / 2>(total, lanes);
}

template <Primitive P, class Source, class T>
void reduce_columns(const ReduceBlock<Source, T>& block, const Source* x, T* y) {
  // A strip of wide totals covers half as many columns, so the rows would be fetched in twice as
  // many passes. Such totals need no halving, and take the rows in bands that stay in cache.
  constexpr bool is_wide = sizeof(T) > sizeof(Source);
  const std::int64_t band = is_wide ? 32 : block.n;
  for (std::int64_t top = 0;; top += band) {
    const bool is_last = !is_wide || top + 2 * band > block.n;
    for (std::int64_t left = 0; left < block.columns; left += strip_vectors * width_of<T>) {
      const std::int64_t columns = smaller(block.columns - left, strip_vectors * width_of<T>);
      const std::int64_t vectors = (columns + width_of<T> - 1) / width_of<T>;
      Vector<T> totals[strip_vectors];
      with_constant<strip_vectors>(vectors, [&]<int Vectors>() {
        reduce_rows<P, Vectors>(totals, x + top * block.inner + left,
                                is_last ? block.n - top : band, block.inner,
                                columns - (Vectors - 1) * width_of<T>);
      });
      for (std::int64_t v = 0; v < vectors; ++v) {
        T* to = y + left + v * width_of<T>;
        const std::int64_t count = columns - v * width_of<T>;
        const Vector<T> total = top > 0 ? combine<P>(load(to, count), totals[v]) : totals[v];
        store(to, is_last ? quotient(total, Vector<T>(block.divisor)) : total, count);
      }
    }
    if (is_last) return;
  }
}

template <Primitive P, class Source, class T>
void reduce_with(const ReduceBlock<Source, T>& block) {
  for (std::int64_t o = 0; o < block.outer; ++o) {
    const Source* x = block.x + o * block.n * block.inner;
    if (block.inner == 1) {
      block.y[o] = reduce_contiguous<P, T>(x, block.n, lanes_of<T>) / block.divisor;
    } else {
      reduce_columns<P>(block, x, block.y + o * block.inner);
    }
  }
}

template <class T>
void reduce(const ReduceBlock<T>& block) {
  switch (block.combine) {
    case Primitive::mul: return reduce_with<Primitive::mul>(block);
    case Primitive::min: return reduce_with<Primitive::min>(block);
    case Primitive::max: return reduce_with<Primitive::max>(block);
    default: return reduce_with<Primitive::add>(block);
  }
}

}  // namespace tenon::detail::kernels::simd::TENON_ISA
