#pragma once

/// The host's twin of `kernels/cuda/headers/gpu.cuh`, and of the part of CUDA that printed kernels
/// use. Like them it includes no standard header, so that it compiles quickly.

#include "threads.hpp"

#define __device__
#define __forceinline__ inline
// Blocks run one after another.
#define __shared__ static

#define threadIdx (tenon_double_position.thread)
#define blockIdx (tenon_double_position.block)
#define blockDim (tenon_double_position.threads)
#define gridDim (tenon_double_position.blocks)

#define TENON_KERNEL(name)                                                              \
  extern "C" [[gnu::visibility("default")]] const tenon::test::gpu::Entry tenon_##name{ \
      name::threads, sizeof(name::Parameters),                                          \
      [](const void* p) { name::run(*static_cast<const name::Parameters*>(p)); }};

#define TENON_UNARY(name) \
  float name##f(float);   \
  double name(double);
#define TENON_BINARY(name)     \
  float name##f(float, float); \
  double name(double, double);
// clang-format off
extern "C" {
TENON_UNARY(sqrt) TENON_UNARY(exp) TENON_UNARY(exp2) TENON_UNARY(expm1) TENON_UNARY(log)
TENON_UNARY(log2) TENON_UNARY(log1p) TENON_UNARY(sin) TENON_UNARY(cos) TENON_UNARY(atan)
TENON_UNARY(tanh) TENON_UNARY(erf) TENON_UNARY(floor) TENON_UNARY(ceil) TENON_UNARY(nearbyint)
TENON_UNARY(fabs) TENON_BINARY(fmod) TENON_BINARY(pow) TENON_BINARY(fmax) TENON_BINARY(fmin)
float fmaf(float, float, float);
double fma(double, double, double);
}
// clang-format on

inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline long long __double_as_longlong(double value) { return __builtin_bit_cast(long long, value); }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return static_cast<__uint128_t>(a) * b >> 64;
}

// No other thread runs between two barriers.
template <class T>
T atomicAdd(T* total, T term) {
  const T old = *total;
  *total += term;
  return old;
}
template <class T>
T atomicMax(T* place, T value) {
  const T old = *place;
  if (value > old) *place = value;
  return old;
}
template <class T>
T atomicExch(T* place, T value) {
  const T old = *place;
  *place = value;
  return old;
}

inline void __syncthreads() { tenon_double_block_barrier(); }
inline void __syncwarp(unsigned mask = ~0U) { tenon_double_warp_barrier(mask); }

template <class T>
T __shfl_sync(unsigned mask, T value, int lane) {
  const T other = *static_cast<const T*>(tenon_double_show_to_warp(mask, &value)[lane % 32]);
  __syncwarp(mask);
  return other;
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int flip) {
  return __shfl_sync(mask, value, threadIdx.x ^ flip);
}

inline unsigned char* dynamic_shared_memory() { return tenon_double_position.shared; }

extern "C" {
float from_f16_bits(unsigned short bits);
unsigned short to_f16_bits(float value);
unsigned short to_bf16_bits(float value);
}
