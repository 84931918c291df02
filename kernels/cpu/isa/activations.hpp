#pragma once

/// The activations that the map interpreter runs as one loop.

#include "cpu/isa/exponential.hpp"

namespace tenon::detail::kernels::simd::TENON_ISA {

/// `numerator / (1 + exp(-x))`.
TENON_INLINE Floats times_sigmoid(Floats numerator, Floats x) {
  // At the upper bound the scale is infinite, as the power itself would be.
  const auto [scale, excess, doublings] = split_power(greater(Floats(-87), lesser(Floats(89), -x)));
  return quotient(numerator, multiply_add(scale, Floats(1) + excess, Floats(1)));
}

/// The probability that a standard normal variable is below `x`, to within 1e-7.
TENON_INLINE Floats normal_distribution(Floats x) {
  constexpr float reach = 5.8F;
  // A minimax fit of log(2 tail(z)) / z up to the reach, weighted by the tail.
  constexpr float fit[]{-1.06214355e-06F, 1.70660087e-05F, -8.36145771e-05F, -0.00019587583F,
                        0.00501451935F,   -0.0364587687F,  -0.318279591F,    -0.797886996F};
  const Floats z = lesser(Floats(reach), xsimd::abs(x));
  const Floats half = xsimd::select(z < Floats(reach), Floats(0.5F), Floats(0.0F));
  const Floats tail = half * moderate_exp(polynomial(fit, z) * z);
  return xsimd::select(x < Floats(0.0F), tail, Floats(1) - tail);
}

template <Activation C>
TENON_INLINE Floats activation(Floats x) {
  if constexpr (C == Activation::sigmoid) return times_sigmoid(Floats(1), x);
  if constexpr (C == Activation::silu) return times_sigmoid(x, x);
  if constexpr (C == Activation::gelu) return x * normal_distribution(x);
  // (1 + tanh(u)) / 2 is the sigmoid of 2 u.
  return times_sigmoid(x, x * multiply_add(x * x, Floats(0.0713548163F), Floats(1.59576912F)));
}

template <Activation C>
void activation_loop(Primitive /*primitive*/, void* to, const void* from, const void* /*b*/,
                     const void* /*c*/, std::int64_t count) {
  const auto* x = static_cast<const float*>(from);
  auto* y = static_cast<float*>(to);
  for (std::int64_t i = 0; i < count; i += width_of<float>) {
    store(y + i, activation<C>(load(x + i, count - i)), count - i);
  }
}

}  // namespace tenon::detail::kernels::simd::TENON_ISA
