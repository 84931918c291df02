#pragma once

/// Sine and cosine, accurate near their zeros too, for the large angles that phases reach.

#include "cpu/isa/vector.hpp"

namespace tenon::detail::kernels::simd::TENON_ISA {

/// Pi / 2 as a sum. Its multiples are subtracted from an angle piece by piece, and up to `limit`
/// the products that matter are exact: because they are fused, or because the pieces are short.
template <class T>
struct QuarterTurn;

#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
template <>
struct QuarterTurn<float> {
  static constexpr float pieces[]{0x1.921fb6p0F, -0x1.777a5cp-25F, -0x1.ee59dap-50F};
  static constexpr float limit = 1e6F;
};
template <>
struct QuarterTurn<double> {
  static constexpr double pieces[]{0x1.921fb54442d18p0, 0x1.1a62633145c07p-54,
                                   -0x1.f1976b7ed8fbcp-110};
  static constexpr double limit = 1e12;
};
#else
template <>
struct QuarterTurn<float> {
  static constexpr float pieces[]{0x1.94p0F,  -0x1.ep-8F,  -0x1.2cp-18F,
                                  0x1.1p-26F, 0x1.0cp-34F, -0x1.73dcb4p-43F};
  static constexpr float limit = 2e5F;
};
template <>
struct QuarterTurn<double> {
  static constexpr double pieces[]{0x1.921fb544p0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69,
                                   0x1.b839a252049c1p-104};
  static constexpr double limit = 1.6e6;
};
#endif

consteval double factorial(int n) { return n > 1 ? n * factorial(n - 1) : 1; }

/// The Taylor series of sine or cosine from the term in x^Power on, divided by x^Power.
template <int Power, class T>
TENON_INLINE Vector<T> series_from(Vector<T> square) {
  constexpr int highest = sizeof(T) == 4 ? 10 : 16;
  constexpr auto coefficient = static_cast<T>((Power / 2 % 2 == 0 ? 1 : -1) / factorial(Power));
  if constexpr (Power + 2 > highest) {
    return Vector<T>(coefficient);
  } else {
    return multiply_add(series_from<Power + 2>(square), square, Vector<T>(coefficient));
  }
}

/// sin(x + Quarters pi / 2), for |x| up to the limit. The sign of a zero result is lost.
template <int Quarters, class T>
TENON_INLINE Vector<T> shifted_sine(Vector<T> x) {
  using V = Vector<T>;
  // Adding this rounds to an integer, and leaves that in the lowest bits.
  const V rounder(sizeof(T) == 4 ? 0x1.8p23 : 0x1.8p52);
  const V rounded = multiply_add(x, V(static_cast<T>(0.6366197723675814)), rounder);
  const V quarters = rounded - rounder;
  TENON_UNROLL
  for (const T piece : QuarterTurn<T>::pieces) x = multiply_add(quarters, V(-piece), x);

  const V square = x * x;
  const V sine = multiply_add(x * square, series_from<3>(square), x);
  const V cosine = series_from<0>(square);

  using Word = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  typedef Word Bits __attribute__((vector_size(sizeof(V))));  // NOLINT(modernize-use-using)
  const auto bits = [](V v) { return __builtin_bit_cast(Bits, v.data); };
  const Bits quadrant = bits(rounded) + Quarters;
  const Bits is_odd = -(quadrant & 1);
  const Bits sign = quadrant >> 1 << (8 * sizeof(T) - 1);
  const Bits result = ((is_odd & bits(cosine)) | (~is_odd & bits(sine))) ^ sign;
  return __builtin_bit_cast(decltype(x.data), result);
}

}  // namespace tenon::detail::kernels::simd::TENON_ISA
