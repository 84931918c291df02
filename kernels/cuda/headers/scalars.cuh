#pragma once

/// The element types, and the primitives on them. They compute what `convert` and `evaluate` in
/// `tenon/core` do, and the tests compare them.

#include "cuda/headers/gpu.cuh"

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;
struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};

template <class A, class B>
constexpr bool is_same = false;
template <class A>
constexpr bool is_same<A, A> = true;
template <class T>
constexpr bool is_real = is_same<T, f32> || is_same<T, f64>;

/// The value of a lane whose bytes are the lowest of `bits`.
template <class T>
__device__ T from_bits(u64 bits) {
  if constexpr (is_same<T, f32>) {
    return __uint_as_float(bits);
  } else if constexpr (is_same<T, f64>) {
    return __longlong_as_double(bits);
  } else {
    return bits;
  }
}

template <class To, class From>
__device__ To convert(From x) {
  if constexpr (is_same<To, From>) {
    return x;
  } else if constexpr (is_same<From, f16>) {
    return convert<To>(from_f16_bits(x.bits));
  } else if constexpr (is_same<From, bf16>) {
    return convert<To>(__uint_as_float(u32{x.bits} << 16));
  } else if constexpr (is_same<To, f16>) {
    return {to_f16_bits(x)};
  } else if constexpr (is_same<To, bf16>) {
    return {to_bf16_bits(x)};
  } else if constexpr (is_same<To, bool> || is_real<To> || !is_real<From>) {
    return x;
  } else if constexpr (is_same<To, u64>) {
    return x >= From(0x1p64) ? ~u64{0} : x > 0 ? u64(x) : 0;
  } else {
    constexpr i64 most = ~u64{0} >> 1;
    return x >= From(0x1p63) ? most : x > From(-0x1p63) ? i64(x) : x < 0 ? -most - 1 : 0;
  }
}

namespace op {

// A function of reals computes on integers in double precision.
#define TENON_REAL_FUNCTION(name, c_name)  \
  template <class T>                       \
  __device__ T name(T x) {                 \
    if constexpr (is_same<T, f32>) {       \
      return ::c_name##f(x);               \
    } else {                               \
      return convert<T>(::c_name(f64(x))); \
    }                                      \
  }
TENON_REAL_FUNCTION(sqrt, sqrt)
TENON_REAL_FUNCTION(exp, exp)
TENON_REAL_FUNCTION(expm1, expm1)
TENON_REAL_FUNCTION(log, log)
TENON_REAL_FUNCTION(log1p, log1p)
TENON_REAL_FUNCTION(sin, sin)
TENON_REAL_FUNCTION(cos, cos)
TENON_REAL_FUNCTION(atan, atan)
TENON_REAL_FUNCTION(tanh, tanh)
TENON_REAL_FUNCTION(erf, erf)

#define TENON_ROUNDING(name, c_name)                           \
  __device__ inline f32 name(f32 x) { return ::c_name##f(x); } \
  __device__ inline f64 name(f64 x) { return ::c_name(x); }    \
  template <class T>                                           \
  __device__ T name(T x) {                                     \
    return x;                                                  \
  }
TENON_ROUNDING(floor, floor)
TENON_ROUNDING(ceil, ceil)
TENON_ROUNDING(round, nearbyint)

// Integers wrap, so they are computed without a sign.
#define TENON_OPERATOR(name, sign)                                        \
  __device__ inline i64 name(i64 a, i64 b) { return u64(a) sign u64(b); } \
  template <class T>                                                      \
  __device__ T name(T a, T b) {                                           \
    return a sign b;                                                      \
  }
TENON_OPERATOR(add, +)
TENON_OPERATOR(sub, -)
TENON_OPERATOR(mul, *)

// A real passes through these unchanged.
#define TENON_BITWISE(name, sign)        \
  template <class T>                     \
  __device__ T name(T a, T b) {          \
    if constexpr (!is_real<T>) a sign b; \
    return a;                            \
  }
TENON_BITWISE(bit_and, &=)
TENON_BITWISE(bit_or, |=)
TENON_BITWISE(bit_xor, ^=)

template <class T>
__device__ T neg(T x) {
  return -x;
}
__device__ inline i64 neg(i64 x) { return -u64(x); }

__device__ inline f32 abs(f32 x) { return ::fabsf(x); }
__device__ inline f64 abs(f64 x) { return ::fabs(x); }
__device__ inline i64 abs(i64 x) { return x < 0 ? neg(x) : x; }
__device__ inline u64 abs(u64 x) { return x; }

template <class T>
__device__ T div(T a, T b) {
  return a / b;
}
__device__ inline i64 div(i64 a, i64 b) { return b == 0 ? 0 : b == -1 ? neg(a) : a / b; }
__device__ inline u64 div(u64 a, u64 b) { return b == 0 ? 0 : a / b; }

__device__ inline f32 rem(f32 a, f32 b) { return ::fmodf(a, b); }
__device__ inline f64 rem(f64 a, f64 b) { return ::fmod(a, b); }
__device__ inline i64 rem(i64 a, i64 b) { return b == 0 || b == -1 ? 0 : a % b; }
__device__ inline u64 rem(u64 a, u64 b) { return b == 0 ? 0 : a % b; }

__device__ inline f32 pow(f32 a, f32 b) { return ::powf(a, b); }
__device__ inline f64 pow(f64 a, f64 b) { return ::pow(a, b); }
__device__ inline u64 pow(u64 a, u64 b) {
  u64 result = 1;
  for (; b != 0; b >>= 1, a *= a) result *= b & 1 ? a : 1;
  return result;
}
__device__ inline i64 pow(i64 a, i64 b) {
  return b < 0 && a != 1 && a != -1 ? 0 : pow(u64(a), u64(b));
}

// Unlike `fminf` and `fmaxf`, these pass a NaN on.
template <class T>
__device__ T min(T a, T b) {
  return a < b || a != a ? a : b;
}
template <class T>
__device__ T max(T a, T b) {
  return a > b || a != a ? a : b;
}

template <class T>
__device__ T less(T a, T b) {
  return a < b;
}
template <class T>
__device__ T less_equal(T a, T b) {
  return a <= b;
}
template <class T>
__device__ T equal(T a, T b) {
  return a == b;
}
template <class T>
__device__ T where(T condition, T a, T b) {
  return condition != 0 ? a : b;
}

/// `a * b + c`, rounded once. Nothing else is contracted.
__device__ inline f32 fma(f32 a, f32 b, f32 c) { return ::fmaf(a, b, c); }
__device__ inline f64 fma(f64 a, f64 b, f64 c) { return ::fma(a, b, c); }

}  // namespace op
