#pragma once

/// The block loops of the floating-point lanes.

#include "cpu/isa/exponential.hpp"
#include "cpu/isa/trigonometry.hpp"
#include "cpu/isa/vector.hpp"

namespace tenon::detail::kernels::simd::TENON_ISA {

template <class T>
TENON_INLINE Vector<T> with_sign_of(Vector<T> x, Vector<T> magnitude) {
  return magnitude | (x & Vector<T>(T{-0.0}));
}

/// Returns `fast`, with the result of the portable `evaluate` wherever `kept` is zero.
template <class T>
[[gnu::noinline]] Vector<T> patched(Primitive primitive, Vector<T> kept, Vector<T> fast,
                                    Vector<T> a, Vector<T> b) {
  T keep[Vector<T>::size], y[Vector<T>::size], first[Vector<T>::size], second[Vector<T>::size];
  store(keep, kept);
  store(y, fast);
  store(first, a);
  store(second, b);
  for (std::size_t i = 0; i < Vector<T>::size; ++i) {
    if (keep[i] == 0) y[i] = evaluate_exactly(primitive, first[i], second[i]);
  }
  return load(y);
}

/// Takes `fast` in the lanes that are `trusted`, and asks the portable `evaluate` about the rest.
/// xsimd's functions go wrong near overflow, on subnormals and on non-finite values, which are all
/// rare. A lane's result never depends on its neighbours.
template <class T>
TENON_INLINE Vector<T> or_exactly(Primitive primitive, xsimd::batch_bool<T> trusted, Vector<T> fast,
                                  Vector<T> a, Vector<T> b) {
  if (xsimd::all(trusted)) [[likely]]
    return fast;
  return patched(primitive, xsimd::select(trusted, Vector<T>(1), Vector<T>(0)), fast, a, b);
}

/// A function of one argument that xsimd computes well between `low` and `high`.
template <class T, class F>
TENON_INLINE Vector<T> between(Primitive primitive, T low, T high, Vector<T> x, const F& f) {
  const auto trusted = (x >= Vector<T>(low)) & (x <= Vector<T>(high));
  return or_exactly(primitive, trusted, f(xsimd::select(trusted, x, Vector<T>(1))), x, x);
}

template <Primitive P, class T>
TENON_INLINE Vector<T> transcendental(Vector<T> x) {
  using V = Vector<T>;
  using enum Primitive;
  constexpr bool single = sizeof(T) == 4;
  constexpr T exp_limit = single ? 86 : 707;
  constexpr T tiny = single ? 1e-37 : 1e-307;
  constexpr T huge = single ? 1e38 : 1e308;
  // xsimd loses the sign of zero in odd functions.
  const auto keep_zero = [x](V y) { return xsimd::select(x == V(0), x, y); };

  if constexpr (P == exp) {
    if (xsimd::all(xsimd::abs(x) <= V(exp_limit))) [[likely]]
      return moderate_exp(x);
    // Masked scores make underflow to zero too common to leave to the slow path.
    const auto vanishes = x < V(exp_vanishes<T>);
    const V y = between(P, -exp_limit, exp_limit, xsimd::select(vanishes, V(0), x),
                        [](V v) { return moderate_exp(v); });
    return xsimd::select(vanishes, V(0), y);
  } else if constexpr (P == expm1) {
    // It has reached -1 long before the limit.
    const auto trusted = x <= V(exp_limit);
    const V y = moderate_expm1(greater(V(-exp_limit), xsimd::select(trusted, x, V(0))));
    return or_exactly(P, trusted, keep_zero(y), x, x);
  } else if constexpr (P == log) {
    return between(P, tiny, huge, x, [](V v) { return xsimd::log(v); });
  } else if constexpr (P == log1p) {
    return keep_zero(between(P, T(-0.999), huge, x, [](V v) { return xsimd::log1p(v); }));
  } else if constexpr (P == sin || P == cos) {
    const V y = P == sin ? keep_zero(shifted_sine<0>(x)) : shifted_sine<1>(x);
    return or_exactly(P, xsimd::abs(x) <= V(QuarterTurn<T>::limit), y, x, x);
  } else if constexpr (P == atan || (P == erf && !single)) {
    // The first is rare, and xsimd has the second wrong in its last six bits.
    return or_exactly(P, xsimd::batch_bool<T>(false), x, x, x);
  } else if constexpr (P == tanh && single) {
    // It has reached 1 by the bound.
    const V excess = moderate_expm1(V(2) * lesser(V(10), xsimd::abs(x)));
    return with_sign_of(x, quotient(excess, excess + V(2)));
  } else {
    // Both have reached 1 well before 20. xsimd would convert a NaN to an integer.
    const V magnitude = xsimd::select(xsimd::abs(x) < V(20), xsimd::abs(x), V(20));
    const V y = P == tanh ? xsimd::tanh(magnitude) : xsimd::erf(magnitude);
    return xsimd::select(xsimd::isnan(x), x, with_sign_of(x, y));
  }
}

template <Primitive P, class T>
TENON_INLINE Vector<T> to_integer(Vector<T> x) {
  using V = Vector<T>;
  V y = xsimd::nearbyint(x);
  if constexpr (P == Primitive::floor) y -= xsimd::select(y > x, V(1), V(0));
  if constexpr (P == Primitive::ceil) y += xsimd::select(y < x, V(1), V(0));
  return with_sign_of(x, xsimd::abs(y));
}

template <Primitive P, class T>
TENON_INLINE Vector<T> apply(Vector<T> a, Vector<T> b, Vector<T> c) {
  using V = Vector<T>;
  using enum Primitive;
  const auto truth = [](auto holds) { return xsimd::select(holds, V(1), V(0)); };
  if constexpr (P == neg) return a ^ V(T{-0.0});
  if constexpr (P == abs) return xsimd::abs(a);
  if constexpr (P == floor || P == ceil || P == round) return to_integer<P>(a);
  if constexpr (P == sqrt) return square_root(a);
  if constexpr (P >= exp && P <= erf) return transcendental<P>(a);
  if constexpr (P == add || P == mul || P == min || P == max) return combine<P>(a, b);
  if constexpr (P == sub) return a - b;
  if constexpr (P == div) return quotient(a, b);
  // As exp(b log a), a power would lose digits in proportion to its exponent.
  if constexpr (P == pow) return or_exactly(P, b == V(2), a * a, a, b);
  if constexpr (P == rem) return or_exactly(P, xsimd::batch_bool<T>(false), a, a, b);
  if constexpr (P >= bit_and && P <= bit_xor) return a;
  if constexpr (P == less) return truth(a < b);
  if constexpr (P == less_equal) return truth(a <= b);
  if constexpr (P == equal) return truth(a == b);
  if constexpr (P == where) return xsimd::select(a == V(0), c, b);
}

template <Primitive P, class T>
[[gnu::noinline]] void apply_to_block(T* y, const T* a, const T* b, const T* c,
                                      std::int64_t count) {
  constexpr std::int64_t lanes = Vector<T>::size;
  std::int64_t i = 0;
  // A long function would gain only size from a loop of its own for whole vectors.
  if constexpr (P < Primitive::floor ||
                (P > Primitive::erf && P != Primitive::rem && P != Primitive::pow)) {
#pragma GCC unroll 2
    for (; i + lanes <= count; i += lanes) {
      store(y + i, apply<P>(load(a + i), load(b + i), load(c + i)));
    }
  }
  for (; i < count; i += lanes) {
    const std::int64_t rest = count - i;
    store(y + i, apply<P>(load(a + i, rest), load(b + i, rest), load(c + i, rest)), rest);
  }
}

/// `Count` vectors from `at`, each of `lanes` elements or more.
template <int Count, class T>
TENON_INLINE void follow_links(const Link* link, const Link* end, T* y, const T* x, std::int64_t at,
                               std::int64_t lanes) {
  Vector<T> values[Count];
  TENON_UNROLL
  for (int i = 0; i < Count; ++i) values[i] = load(x + at + i * width_of<T>, lanes);
  for (; link != end; ++link) {
    const T* other = static_cast<const T*>(link->other) + at;
    const auto step = [&]<Primitive P, Link::Side Side = Link::Side::first>() TENON_LAMBDA {
      TENON_UNROLL
      for (int i = 0; i < Count; ++i) {
        const Vector<T> a = values[i];
        const Vector<T> b = Side == Link::Side::both ? a : load(other + i * width_of<T>, lanes);
        values[i] = Side == Link::Side::second ? apply<P>(b, a, a) : apply<P>(a, b, a);
      }
    };
    const auto on_side = [&]<Primitive P, Link::Side Side>() TENON_LAMBDA {
      link->side == Side ? step.template operator()<P, Side>() : step.template operator()<P>();
    };
    switch (link->primitive) {
      using enum Primitive;
      case neg: step.template operator()<neg, Link::Side::both>(); break;
      case abs: step.template operator()<abs, Link::Side::both>(); break;
      case add: step.template operator()<add>(); break;
      case mul: on_side.template operator()<mul, Link::Side::both>(); break;
      case sub: on_side.template operator()<sub, Link::Side::second>(); break;
      case min: on_side.template operator()<min, Link::Side::second>(); break;
      default: on_side.template operator()<max, Link::Side::second>();
    }
  }
  TENON_UNROLL
  for (int i = 0; i < Count; ++i) store(y + at + i * width_of<T>, values[i], lanes);
}

template <class T>
void linked(const Link* links, int link_count, void* to, const void* from, std::int64_t count) {
  constexpr int together = 8;
  auto* y = static_cast<T*>(to);
  const auto* x = static_cast<const T*>(from);
  std::int64_t at = 0;
  for (; at + together * width_of<T> <= count; at += together * width_of<T>) {
    follow_links<together>(links, links + link_count, y, x, at, width_of<T>);
  }
  for (; at < count; at += width_of<T>)
    follow_links<1>(links, links + link_count, y, x, at, count - at);
}

template <class T>
void block_loop(Primitive primitive, void* y, const void* a, const void* b, const void* c,
                std::int64_t count) {
  // The arithmetic primitives are those after `cast`.
  constexpr int before = static_cast<int>(Primitive::cast);
  constexpr int total = static_cast<int>(Primitive::where) - before;
  with_constant<total>(static_cast<int>(primitive) - before, [&]<int Number>() {
    apply_to_block<static_cast<Primitive>(before + Number)>(
        static_cast<T*>(y), static_cast<const T*>(a), static_cast<const T*>(b),
        static_cast<const T*>(c), count);
  });
}

}  // namespace tenon::detail::kernels::simd::TENON_ISA
