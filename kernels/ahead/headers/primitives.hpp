// The primitives that formulas are made of, on scalars and on vectors of f32. They compute what the
// runtime does: NaN passes through, integers wrap, and a division by zero gives zero.

namespace op {

/// `a * b + c`, rounded once if the processor can. Nothing else is contracted.
template <class V>
TENON_HELPER V fma(V a, V b, V c) {
  if constexpr (!is_real<V>) return V(u64(a) * u64(b) + u64(c));
#ifdef __AVX512F__
  else if constexpr (is_same<V, Vector<f32, 16>>)
    return _mm512_fmadd_ps(a, b, c);
  else if constexpr (is_same<V, Vector<f64, 8>>)
    return _mm512_fmadd_pd(a, b, c);
#endif
#if defined(__FMA__)
  else if constexpr (is_same<V, Vector<f32, 8>>)
    return _mm256_fmadd_ps(a, b, c);
  else if constexpr (is_same<V, Vector<f64, 4>>)
    return _mm256_fmadd_pd(a, b, c);
  else if constexpr (is_same<V, Vector<f32, 4>>)
    return _mm_fmadd_ps(a, b, c);
#elif defined(__aarch64__)
  else if constexpr (is_same<V, Vector<f32, 4>>)
    return vfmaq_f32(c, a, b);
  else if constexpr (is_same<V, Vector<f64, 2>>)
    return vfmaq_f64(c, a, b);
#endif
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
  else if constexpr (is_same<V, f32>)
    return __builtin_fmaf(a, b, c);
#endif
  else
    return a * b + c;
}

// Integers wrap, so they are computed without a sign.
#define TENON_OPERATOR(name, sign)                                   \
  TENON_HELPER i64 name(i64 a, i64 b) { return u64(a) sign u64(b); } \
  template <class V>                                                 \
  TENON_HELPER V name(V a, V b) {                                    \
    return a sign b;                                                 \
  }
TENON_OPERATOR(add, +)
TENON_OPERATOR(sub, -)
TENON_OPERATOR(mul, *)

// A real passes through these unchanged.
#define TENON_BITWISE(name, sign)        \
  template <class V>                     \
  TENON_HELPER V name(V a, V b) {        \
    if constexpr (!is_real<V>) a sign b; \
    return a;                            \
  }
TENON_BITWISE(bit_and, &=)
TENON_BITWISE(bit_or, |=)
TENON_BITWISE(bit_xor, ^=)

#define TENON_COMPARISON(name, sign)     \
  template <class V>                     \
  TENON_HELPER V name(V a, V b) {        \
    return a sign b ? splat<V>(1) : V{}; \
  }
TENON_COMPARISON(less, <)
TENON_COMPARISON(less_equal, <=)
TENON_COMPARISON(equal, ==)

template <class V>
TENON_HELPER V where(V condition, V a, V b) {
  return condition != 0 ? a : b;
}

// If either is NaN, these two give `b`, as x86's instructions do.
#if defined(__AVX512F__)
#define TENON_WIDEST(name, ...) _mm512_maskz_##name##_ps(0xffff, __VA_ARGS__)
#elif defined(__AVX__)
#define TENON_WIDEST(name, ...) _mm256_##name##_ps(__VA_ARGS__)
#elif defined(__SSE2__)
#define TENON_WIDEST(name, ...) _mm_##name##_ps(__VA_ARGS__)
#endif
template <class V>
constexpr bool is_widest = is_same<V, Vector<f32, widest<f32>>>;
template <class V>
TENON_HELPER V lesser(V a, V b) {
#ifdef TENON_WIDEST
  if constexpr (is_widest<V>) return TENON_WIDEST(min, a, b);
#endif
  return a < b ? a : b;
}
template <class V>
TENON_HELPER V greater(V a, V b) {
#ifdef TENON_WIDEST
  if constexpr (is_widest<V>) return TENON_WIDEST(max, a, b);
#endif
  return a > b ? a : b;
}

template <class V>
TENON_HELPER V min(V a, V b) {
  return a != a ? a : lesser(a, b);
}
template <class V>
TENON_HELPER V max(V a, V b) {
  return a != a ? a : greater(a, b);
}

template <class V>
TENON_HELPER V neg(V x) {
  return -x;
}
TENON_HELPER i64 neg(i64 x) { return -u64(x); }

template <class V>
using Bits = Vector<u32, width_of<V>>;

template <class V>
TENON_HELPER V abs(V x) {
  return bit_cast<V>(bit_cast<Bits<V>>(x) & 0x7fffffffU);
}
TENON_HELPER f64 abs(f64 x) { return __builtin_fabs(x); }
TENON_HELPER i64 abs(i64 x) { return x < 0 ? neg(x) : x; }
TENON_HELPER u64 abs(u64 x) { return x; }

template <class V>
TENON_HELPER V div(V a, V b) {
  return a / b;
}
TENON_HELPER i64 div(i64 a, i64 b) { return b == 0 ? 0 : b == -1 ? neg(a) : a / b; }
TENON_HELPER u64 div(u64 a, u64 b) { return b == 0 ? 0 : a / b; }

/// Applies a function of f32 to each lane.
template <class F, class V, class... More>
V by_lane(const F& f, V x, More... more) {
  if constexpr (width_of<V> == 1) {
    x = f(x, more...);
  } else {
    for (int i = 0; i < width_of<V>; ++i) x[i] = f(x[i], more[i]...);
  }
  return x;
}

// These are the C library's. A function of reals computes on integers in double precision.
#define TENON_FROM_LIBRARY(name, c_name, of_integer)                           \
  template <class V>                                                           \
  TENON_HELPER V name(V x) {                                                   \
    if constexpr (is_same<Lane<V>, f32>) {                                     \
      return by_lane([](f32 each) { return __builtin_##c_name##f(each); }, x); \
    } else {                                                                   \
      const V y = convert<V>(__builtin_##c_name(f64(x)));                      \
      return is_real<V> ? y : of_integer;                                      \
    }                                                                          \
  }
TENON_FROM_LIBRARY(floor, floor, x)
TENON_FROM_LIBRARY(ceil, ceil, x)
TENON_FROM_LIBRARY(round, nearbyint, x)
TENON_FROM_LIBRARY(log, log, y)
TENON_FROM_LIBRARY(log1p, log1p, y)
TENON_FROM_LIBRARY(sin, sin, y)
TENON_FROM_LIBRARY(cos, cos, y)
TENON_FROM_LIBRARY(atan, atan, y)
TENON_FROM_LIBRARY(sqrt, sqrt, y)
#if defined(TENON_WIDEST)
TENON_HELPER auto sqrt(Vector<f32, widest<f32>> x) { return decltype(x)(TENON_WIDEST(sqrt, x)); }
#elif defined(__aarch64__)
TENON_HELPER Vector<f32, 4> sqrt(Vector<f32, 4> x) { return vsqrtq_f32(x); }
#endif

template <class V>
TENON_HELPER V rem(V a, V b) {
  return by_lane([](f32 x, f32 y) { return __builtin_fmodf(x, y); }, a, b);
}
TENON_HELPER f64 rem(f64 a, f64 b) { return __builtin_fmod(a, b); }
TENON_HELPER i64 rem(i64 a, i64 b) { return b == 0 || b == -1 ? 0 : a % b; }
TENON_HELPER u64 rem(u64 a, u64 b) { return b == 0 ? 0 : a % b; }

/// The exponent is mostly a literal, and then the compiler takes one of the branches.
template <class V>
TENON_HELPER V pow(V a, V b) {
  f32 exponents[width_of<V>];
  store(exponents, b);
  bool is_uniform = true;
  TENON_UNROLLED
  for (int i = 1; i < width_of<V>; ++i) is_uniform = is_uniform && exponents[i] == exponents[0];
  if (is_uniform && exponents[0] == 2) return a * a;
  if (is_uniform && exponents[0] == 3) return a * a * a;
  return by_lane([](f32 x, f32 y) { return __builtin_powf(x, y); }, a, b);
}
TENON_HELPER f64 pow(f64 a, f64 b) { return __builtin_pow(a, b); }
inline u64 pow(u64 a, u64 b) {
  u64 result = 1;
  for (; b != 0; b >>= 1, a *= a) result *= b & 1 ? a : 1;
  return result;
}
inline i64 pow(i64 a, i64 b) { return b < 0 && a != 1 && a != -1 ? 0 : pow(u64(a), u64(b)); }

}  // namespace op
