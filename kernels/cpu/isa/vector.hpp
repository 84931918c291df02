#pragma once

/// The vectors of the instruction set being compiled, and what xsimd lacks for them.

#include <cstdint>
#include <utility>

// g++ 12 warns about the deliberately undefined vectors in its own intrinsics.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <xsimd/xsimd.hpp>
#pragma GCC diagnostic pop

#include "cpu/inner_loops.hpp"

// Code that touches accumulators must be inlined and unrolled early, or the compiler keeps them in
// memory. With a sanitiser it would take minutes to compile.
#ifdef TENON_INSTRUMENTED
#define TENON_UNROLL
#define TENON_INLINE inline
#define TENON_LAMBDA
#else
#define TENON_UNROLL _Pragma("GCC unroll 32")
#define TENON_INLINE [[gnu::always_inline]] inline
#define TENON_LAMBDA __attribute__((always_inline))
#endif

namespace tenon::detail::kernels::simd::TENON_ISA {

template <class T>
using Vector = xsimd::batch<T>;
using Floats = Vector<float>;

template <class T>
inline constexpr std::int64_t width_of = Vector<T>::size;
#if defined(__AVX512F__) || defined(__aarch64__)
inline constexpr int register_count = 32;
#else
inline constexpr int register_count = 16;
#endif

inline constexpr int line_bytes = 64;

template <class T>
inline constexpr T infinity = __builtin_inff();

TENON_INLINE constexpr std::int64_t smaller(std::int64_t a, std::int64_t b) {
  return a < b ? a : b;
}

TENON_INLINE std::uintptr_t address_of(const float* x) {
  return reinterpret_cast<std::uintptr_t>(x);
}

/// Into the L2 cache. The address is an integer because it may lie outside any array.
TENON_INLINE void prefetch(std::uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(*-no-int-to-ptr)
}

/// Takes a cache line from any other core that has it. Processors with AVX2 that lack the
/// instruction ignore it.
TENON_INLINE void prefetch_to_write(std::uintptr_t address) {
#ifdef __AVX2__
  asm volatile("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(reinterpret_cast<const void*>(address), 1);  // NOLINT(*-no-int-to-ptr)
#endif
}

#if defined(__AVX512F__)
TENON_INLINE __mmask16 first_lanes(std::int64_t count) { return (1U << count) - 1; }
#elif defined(__AVX2__)
TENON_INLINE __m256i first_lanes(std::int64_t count) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(count)),
                            _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
#endif

// Without masks, a part of a vector takes too much code to be inlined. These are static so that
// callers know which registers they leave alone, and need not save a whole tile around each call.
template <class T>
[[gnu::noinline]] static Vector<T> load_part(const T* from, std::int64_t count) {
  T lanes[Vector<T>::size]{};
  TENON_UNROLL
  for (std::int64_t i = 0; i < width_of<T> - 1; ++i) {
    if (i < count) lanes[i] = from[i];
  }
  return Vector<T>::load_unaligned(lanes);
}
template <class T>
[[gnu::noinline]] static void store_part(T* to, Vector<T> value, std::int64_t count) {
  TENON_UNROLL
  for (std::int64_t i = 0; i < width_of<T> - 1; ++i) {
    if (i < count) to[i] = value.data[i];
  }
}

/// Reads `count` elements or a whole vector, whichever is less. Other lanes are zero.
template <class T>
TENON_INLINE Vector<T> load(const T* from, std::int64_t count = Vector<T>::size) {
  if (count >= width_of<T>) [[likely]]
    return Vector<T>::load_unaligned(from);
#if defined(__AVX512F__)
  if constexpr (sizeof(T) == 4) return _mm512_maskz_loadu_ps(first_lanes(count), from);
  if constexpr (sizeof(T) == 8) return _mm512_maskz_loadu_pd(first_lanes(count), from);
#elif defined(__AVX2__)
  if constexpr (sizeof(T) == 4) return _mm256_maskload_ps(from, first_lanes(count));
  if constexpr (sizeof(T) == 8) return _mm256_maskload_pd(from, first_lanes(2 * count));
#endif
  return load_part(from, count);
}

/// Writes `count` elements or a whole vector, whichever is less.
template <class T>
TENON_INLINE void store(T* to, Vector<T> value, std::int64_t count = Vector<T>::size) {
  if (count >= width_of<T>) [[likely]]
    return value.store_unaligned(to);
#if defined(__AVX512F__)
  if constexpr (sizeof(T) == 4) return _mm512_mask_storeu_ps(to, first_lanes(count), value);
  if constexpr (sizeof(T) == 8) return _mm512_mask_storeu_pd(to, first_lanes(count), value);
#elif defined(__AVX2__)
  if constexpr (sizeof(T) == 4) return _mm256_maskstore_ps(to, first_lanes(count), value);
  if constexpr (sizeof(T) == 8) return _mm256_maskstore_pd(to, first_lanes(2 * count), value);
#endif
  store_part(to, value, count);
}

/// Rounds once where the processor can. On AVX-512, xsimd 8 leaves that to the compiler.
template <class T>
TENON_INLINE Vector<T> multiply_add(Vector<T> a, Vector<T> b, Vector<T> c) {
#if defined(__AVX512F__)
  if constexpr (sizeof(T) == 4) return _mm512_fmadd_ps(a, b, c);
  if constexpr (sizeof(T) == 8) return _mm512_fmadd_pd(a, b, c);
#else
  return xsimd::fma(a, b, c);
#endif
}

/// `sum += a * b`, for a tile that nearly fills the registers. Left to choose among the forms of
/// this instruction, g++ moves sums from register to register, and runs out if there are only 16.
template <class T>
TENON_INLINE void accumulate(Vector<T>& sum, Vector<T> a, Vector<T> b) {
#if defined(__FMA__) && !defined(__AVX512F__)
  if constexpr (sizeof(T) == 4)
    asm("vfmadd231ps %2, %1, %0" : "+x"(sum.data) : "x"(a.data), "x"(b.data));
  if constexpr (sizeof(T) == 8)
    asm("vfmadd231pd %2, %1, %0" : "+x"(sum.data) : "x"(a.data), "x"(b.data));
#else
  sum = multiply_add(a, b, sum);
#endif
}

// What xsimd's min and max do with NaN depends on its version and on the processor. These give
// their second argument if either is NaN, and are one instruction on x86.
template <class T>
TENON_INLINE Vector<T> lesser(Vector<T> a, Vector<T> b) {
  return a.data < b.data ? a.data : b.data;
}
template <class T>
TENON_INLINE Vector<T> greater(Vector<T> a, Vector<T> b) {
  return a.data > b.data ? a.data : b.data;
}

// On NEON, xsimd 8 only estimates these two in single precision.
template <class T>
TENON_INLINE Vector<T> quotient(Vector<T> a, Vector<T> b) {
  return a.data / b.data;
}
template <class T>
TENON_INLINE Vector<T> square_root(Vector<T> x) {
#ifdef __aarch64__
  if constexpr (sizeof(T) == 4) return vsqrtq_f32(x);
#endif
  return xsimd::sqrt(x);
}

/// The primitives that reductions are made of, as `evaluate` defines them.
template <Primitive P, class T>
TENON_INLINE Vector<T> combine(Vector<T> a, Vector<T> b) {
  if constexpr (P == Primitive::add) return a + b;
  if constexpr (P == Primitive::mul) return a * b;
  return xsimd::select(xsimd::isnan(a), a, P == Primitive::min ? lesser(a, b) : greater(a, b));
}

template <Primitive P>
inline constexpr float identity = P == Primitive::add   ? 0
                                  : P == Primitive::mul ? 1
                                  : P == Primitive::min ? infinity<float>
                                                        : -infinity<float>;

/// Moves a pointer on where the compiler cannot see. It would otherwise keep an offset for every
/// use, for which there are not registers enough.
template <class T>
TENON_INLINE void advance(T*& pointer, std::int64_t distance) {
  pointer += distance;
  asm("" : "+r"(pointer));
}

/// A value that the compiler will not load again for each use. Some processors load only one
/// 512-bit vector in a cycle, but multiply two.
template <class T>
TENON_INLINE Vector<T> in_register(Vector<T> value) {
#ifdef __AVX512F__
  asm("" : "+v"(value.data));
#elif defined(__x86_64__)
  asm("" : "+x"(value.data));
#endif
  return value;
}

/// For the same reason, a tile one vector wide broadcasts two numbers at a time there.
inline constexpr bool broadcasts_pairs = sizeof(Floats) == 64;
inline constexpr std::make_integer_sequence<int, width_of<float>> float_lanes;

/// x[0], x[1], x[0], x[1] ...
TENON_INLINE Floats broadcast_pair(const float* x) {
  double both = 0;
  __builtin_memcpy(&both, x, sizeof both);
  return in_register(Floats(__builtin_bit_cast(decltype(Floats::data), Vector<double>(both).data)));
}

/// Lane `i` is lane `Source(i)` of `a` followed by `b`.
template <auto Source, int... Lane>
TENON_INLINE Floats shuffle(Floats a, Floats b, std::integer_sequence<int, Lane...> /*lanes*/) {
  return __builtin_shufflevector(a.data, b.data,
                                 std::integral_constant<int, Source(Lane)>::value...);
}

/// Calls `f(sum, address, count)` for a tile of a matrix, whose last vectors have `last_count`.
template <class T, int Rows, int Vectors, class Pointer, class F>
TENON_INLINE void for_each_sum(Vector<T> (&sums)[Rows][Vectors], Pointer row, std::int64_t stride,
                               std::int64_t last_count, const F& f) {
  const auto visit = [&](std::int64_t count) TENON_LAMBDA {
    TENON_UNROLL
    for (int r = 0; r < Rows; ++r) {
      if (r > 0) advance(row, stride);
      TENON_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        f(sums[r][v], row + v * width_of<T>, v + 1 < Vectors ? width_of<T> : count);
      }
    }
  };
  if (last_count >= width_of<T>) return visit(width_of<T>);
  visit(last_count);
}

template <class T, int Rows, int Vectors>
TENON_INLINE void add_tile(Vector<T> (&sums)[Rows][Vectors], const T* corner, std::int64_t stride,
                           std::int64_t last_count) {
  for_each_sum(sums, corner, stride, last_count,
               [](Vector<T>& sum, const T* from, std::int64_t count)
                   TENON_LAMBDA { sum += load(from, count); });
}

/// Finishes and stores a tile of sums whose corner is `at` floats into the output.
template <class T, int Rows, int Vectors>
TENON_INLINE void finish(Vector<T> (&sums)[Rows][Vectors], const Output<T>& output, std::int64_t at,
                         std::int64_t last_count) {
  // A vector store may alias anything, so the fields are read before the first one.
  const auto [y, stride, bias, residual, clamps, low, high] = output;
  if (residual != nullptr) add_tile(sums, residual + at, stride, last_count);
  if (clamps) {
    TENON_UNROLL
    for (auto& row : sums) {
      TENON_UNROLL
      for (Vector<T>& sum : row) sum = lesser(Vector<T>(high), greater(Vector<T>(low), sum));
    }
  }
  for_each_sum(sums, y + at, stride, last_count,
               [](Vector<T>& sum, T* to, std::int64_t count)
                   TENON_LAMBDA { store(to, sum, count); });
}

/// Calls `f.operator()<count>()`, for a count from 1 to `Most`.
template <int Most, class F>
TENON_INLINE void with_constant(std::int64_t count, const F& f) {
  if constexpr (Most > 1) {
    if (count < Most) return with_constant<Most - 1>(count, f);
  }
  f.template operator()<Most>();
}

/// Covers `rows` with as few tiles of at most `Tallest` as possible, and calls
/// `f.operator()<height>(first)` for each. Heights are balanced, since a very short tile cannot
/// hide the latency of its additions: 13 rows are 5 + 4 + 4, not 6 + 6 + 1.
template <int Tallest, class F>
TENON_INLINE void for_each_tile(std::int64_t rows, const F& f) {
  const std::int64_t tiles = (rows + Tallest - 1) / Tallest;
  const std::int64_t shortest = rows / tiles;
  const std::int64_t taller = rows % tiles;
  for (std::int64_t tile = 0, first = 0; tile < tiles; ++tile) {
    const std::int64_t height = shortest + (tile < taller ? 1 : 0);
    with_constant<Tallest>(height, [&]<int Height>() { f.template operator()<Height>(first); });
    first += height;
  }
}

}  // namespace tenon::detail::kernels::simd::TENON_ISA
