// exp and the functions that are built on it, for f32 without a branch. The method is the
// runtime's.

namespace op {

/// The highest power comes first.
template <int Count, class V>
TENON_HELPER V polynomial(const f32 (&coefficients)[Count], V x) {
  V sum = splat<V>(coefficients[0]);
  TENON_UNROLLED
  for (int i = 1; i < Count; ++i) sum = fma(sum, x, splat<V>(coefficients[i]));
  return sum;
}

/// Adding this rounds to an integer, and leaves that in the lowest bits with the exponent's bias.
constexpr f32 rounder = 0x1.8p23F + 127;

template <class V>
TENON_HELPER V power_of_two(V rounded) {
  return bit_cast<V>(bit_cast<Bits<V>>(rounded) << 23);
}

/// exp(x) is `power_of_two(rounded) * (1 + excess)`. This returns the excess.
template <class V>
TENON_HELPER V split_power(V x, V& rounded) {
  // A minimax fit for expm1 up to log(2) / 2 either way, with a relative error of 2e-8.
  constexpr f32 fit[]{0.00138825097F, 0.00836658012F, 0.0416672006F, 0.166665435F, 0.49999997F};
  rounded = fma(x, splat<V>(1.44269504F), splat<V>(rounder));
  const V doublings = rounded - rounder;
  // log 2 in two pieces, the first so short that its multiples are exact.
  x = fma(doublings, splat<V>(-0x1.62e4p-1F), x);
  x = fma(doublings, splat<V>(-0x1.7f7d1cp-20F), x);
  return fma(x * x, polynomial(fit, x), x);
}

/// For arguments whose powers neither overflow nor are subnormal.
template <class V>
TENON_HELPER V moderate_expm1(V x) {
  V rounded;
  const V excess = split_power(x, rounded);
  const V scale = power_of_two(rounded);
  return fma(scale, excess, scale - 1);
}

template <class V>
TENON_HELPER V with_sign_of(V x, V magnitude) {
  return bit_cast<V>(bit_cast<Bits<V>>(magnitude) | (bit_cast<Bits<V>>(x) & 0x80000000U));
}

template <class V>
TENON_HELPER V exp(V x) {
  V rounded;
  const V excess = split_power(lesser(splat<V>(89), greater(splat<V>(-104), x)), rounded);
  // Each half of the exponent is within range.
  const V half = fma(rounded - rounder, splat<V>(0.5F), splat<V>(rounder));
  return (excess + 1) * power_of_two(half) * power_of_two(rounded - half + rounder);
}

template <class V>
TENON_HELPER V expm1(V x) {
  const V moderate = moderate_expm1(greater(splat<V>(-86), x));
  return x == 0 ? x : x > 86 ? exp(x) : moderate;
}

template <class V>
TENON_HELPER V tanh(V x) {
  // It has reached 1 by the bound.
  const V magnitude = lesser(splat<V>(10), abs(x));
  const V excess = moderate_expm1(magnitude + magnitude);
  return with_sign_of(x, excess / (excess + 2));
}

template <class V>
TENON_HELPER V erf(V x) {
  // A minimax fit of log(1 - erf(z)) / z up to 4, which leaves erf a relative error of 5e-8.
  constexpr f32 fit[]{-4.07041152e-05F, 0.000380972429F, -0.00125166669F, -0.000205825956F,
                      0.0193217918F,    -0.102814436F,   -0.636616468F,   -1.12837923F};
  const V z = lesser(splat<V>(4), abs(x));
  return with_sign_of(x, abs(moderate_expm1(polynomial(fit, z) * z)));
}

#define TENON_IN_DOUBLE(name)                                               \
  inline f64 name(f64 x) { return __builtin_##name(x); }                    \
  inline i64 name(i64 x) { return convert<i64>(__builtin_##name(f64(x))); } \
  inline u64 name(u64 x) { return convert<u64>(__builtin_##name(f64(x))); }
TENON_IN_DOUBLE(exp)
TENON_IN_DOUBLE(expm1)
TENON_IN_DOUBLE(tanh)
TENON_IN_DOUBLE(erf)

}  // namespace op
