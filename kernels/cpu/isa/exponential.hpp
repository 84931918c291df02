#pragma once

/// exp and expm1. The *moderate* ones take arguments whose powers neither overflow nor are
/// subnormal.

#include "cpu/isa/vector.hpp"

namespace tenon::detail::kernels::simd::TENON_ISA {

/// The highest power comes first.
template <int Count>
TENON_INLINE Floats polynomial(const float (&coefficients)[Count], Floats x) {
  Floats sum(coefficients[0]);
  TENON_UNROLL
  for (int i = 1; i < Count; ++i) sum = multiply_add(sum, x, Floats(coefficients[i]));
  return sum;
}

/// Below this, exp rounds to zero.
template <class T>
inline constexpr T exp_vanishes = sizeof(T) == 4 ? -104 : -746;

/// exp(x) is `scale (1 + excess)`, where the scale is a power of two.
struct SplitPower {
  Vector<float> scale;
  Vector<float> excess;
  /// The scale's exponent, which is right even where the scale is out of range.
  Vector<float> doublings;
};

/// expm1 up to log(2) / 2 either way, by a minimax fit with a relative error of 2e-8.
TENON_INLINE Floats small_expm1(Floats x) {
  constexpr float fit[]{0.00138825097F, 0.00836658012F, 0.0416672006F, 0.166665435F, 0.49999997F};
  return multiply_add(x * x, polynomial(fit, x), x);
}

/// The float whose biased exponent is in the lowest bits of `rounded`.
TENON_INLINE Floats power_of_two(Floats rounded) {
  typedef std::uint32_t Bits __attribute__((vector_size(sizeof(Floats))));  // NOLINT(*-use-using)
  const Bits bits = __builtin_bit_cast(Bits, rounded.data) << 23;
  return __builtin_bit_cast(decltype(rounded.data), bits);
}

TENON_INLINE SplitPower split_power(Vector<float> x) {
  using V = Vector<float>;
  // Adding this rounds to an integer, and leaves that in the lowest bits with the exponent's bias.
  const V rounder(0x1.8p23F + 127);
  const V rounded = multiply_add(x, V(1.44269504F), rounder);
  const V doublings = rounded - rounder;
  // log 2 in two pieces, the first so short that its multiples are exact.
  x = multiply_add(doublings, V(-0x1.62e4p-1F), x);
  x = multiply_add(doublings, V(-0x1.7f7d1cp-20F), x);
  return {power_of_two(rounded), small_expm1(x), doublings};
}

TENON_INLINE Vector<float> moderate_exp(Vector<float> x) {
  const auto [scale, excess, doublings] = split_power(x);
  return multiply_add(scale, excess, scale);
}

/// For any argument, without a branch. The kernels of far pairs underflow all the time.
TENON_INLINE Floats exponential(Floats x) {
  const auto [scale, excess, doublings] =
      split_power(lesser(Floats(89), greater(Floats(exp_vanishes<float>), x)));
#ifdef __AVX512F__
  return _mm512_scalef_ps(excess + Floats(1), doublings);
#else
  // Each half of the exponent is within range.
  const Floats rounder(0x1.8p23F + 127);
  const Floats half = multiply_add(doublings, Floats(0.5F), rounder);
  return (excess + Floats(1)) * power_of_two(half) *
         power_of_two(doublings - (half - rounder) + rounder);
#endif
}

TENON_INLINE Vector<float> moderate_expm1(Vector<float> x) {
  const auto [scale, excess, doublings] = split_power(x);
  return multiply_add(scale, excess, scale - Vector<float>(1));
}

TENON_INLINE Vector<double> moderate_exp(Vector<double> x) { return xsimd::exp(x); }
TENON_INLINE Vector<double> moderate_expm1(Vector<double> x) { return xsimd::expm1(x); }

}  // namespace tenon::detail::kernels::simd::TENON_ISA
