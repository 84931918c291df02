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

/// Further out than this, the tails of the normal distribution count as empty.
inline constexpr float normal_reach = 5.8F;

/// The logarithm of the probability that a standard normal variable is further from 0 than `x`.
TENON_INLINE Floats log_of_tails(Floats x) {
  // A minimax fit of that logarithm over z up to the reach, weighted by the tail.
  constexpr float fit[]{-1.06214355e-06F, 1.70660087e-05F, -8.36145771e-05F, -0.00019587583F,
                        0.00501451935F,   -0.0364587687F,  -0.318279591F,    -0.797886996F};
  const Floats z = lesser(Floats(normal_reach), xsimd::abs(x));
  return polynomial(fit, z) * z;
}

/// `x` times the probability that such a variable is below it, which is good to 1e-7.
TENON_INLINE Floats gelu(Floats x, Floats log_tails) {
  const Floats half =
      xsimd::select(xsimd::abs(x) < Floats(normal_reach), Floats(0.5F), Floats(0.0F));
  const Floats tail = half * moderate_exp(log_tails);
  return x * xsimd::select(x < Floats(0.0F), tail, Floats(1) - tail);
}

template <Activation C>
TENON_INLINE Floats activation(Floats x) {
  if constexpr (C == Activation::sigmoid) return times_sigmoid(Floats(1), x);
  if constexpr (C == Activation::silu) return times_sigmoid(x, x);
  if constexpr (C == Activation::gelu) return gelu(x, log_of_tails(x));
  // (1 + tanh(u)) / 2 is the sigmoid of 2 u.
  return times_sigmoid(x, x * multiply_add(x * x, Floats(0.0713548163F), Floats(1.59576912F)));
}

template <Activation C>
void activation_loop(Primitive /*primitive*/, void* to, const void* from, const void* /*b*/,
                     const void* /*c*/, std::int64_t count) {
  const auto* x = static_cast<const float*>(from);
  auto* y = static_cast<float*>(to);
  // GELU is two polynomials, where each step waits for the last. The processor overlaps more
  // vectors if each polynomial has a loop of its own.
  constexpr std::int64_t group = 8 * width_of<float>;
  for (; C == Activation::gelu && count >= group; count -= group, x += group, y += group) {
    alignas(line_bytes) float logs[group];
    for (std::int64_t i = 0; i < group; i += width_of<float>)
      store(logs + i, log_of_tails(load(x + i)));
    for (std::int64_t i = 0; i < group; i += width_of<float>)
      store(y + i, gelu(load(x + i), load(logs + i)));
  }
  for (std::int64_t i = 0; i < count; i += width_of<float>) {
    store(y + i, activation<C>(load(x + i, count - i)), count - i);
  }
}

}  // namespace tenon::detail::kernels::simd::TENON_ISA
