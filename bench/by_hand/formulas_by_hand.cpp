/// Compiled for AVX2.

#include "formulas_by_hand.hpp"

#include <xsimd/xsimd.hpp>

using Floats = xsimd::batch<float>;

void elu_by_hand(const float* x, float* y, std::size_t count, float alpha) {
  for (std::size_t i = 0; i < count; i += Floats::size) {
    const Floats v = Floats::load_unaligned(x + i);
    xsimd::select(v > Floats(0), v, Floats(alpha) * (xsimd::exp(v) - Floats(1)))
        .store_unaligned(y + i);
  }
}

void mish_by_hand(const float* x, float* y, std::size_t count) {
  for (std::size_t i = 0; i < count; i += Floats::size) {
    const Floats v = Floats::load_unaligned(x + i);
    (v * xsimd::tanh(xsimd::log1p(xsimd::exp(v)))).store_unaligned(y + i);
  }
}
