#pragma once

/// The functions that a formula may call, beside the arithmetic, comparison and logical operators:
///
///     auto operator()(auto x) const { return math::where(x > 0, x, math::expm1(x)); }
///
/// Each works both on plain numbers and on the symbolic scalar that Tenon traces formulas with.
/// On the values of a graph it adds a node: see `graph/functions.hpp`.

#include <tenon/op/traced_array.hpp>

namespace tenon {
namespace detail {

template <class T>
concept Symbolic = std::is_same_v<T, Traced> || std::is_same_v<T, TracedArray>;

/// The type that a function of two arguments works in: that of the first, unless the second is
/// symbolic or the first is an `int` beside a real. So a literal may stand on either side.
template <class A, class B>
using Leading =
    typename std::conditional_t<Symbolic<B> || (std::is_same_v<A, int> && !std::is_integral_v<B>),
                                std::common_type<A, B>, std::type_identity<A>>::type;

/// Records the primitive if `T` is symbolic, and otherwise computes it.
template <class T>
TENON_FN T primitive(Primitive p, const T& a, const T& b = {}) {
  if constexpr (Symbolic<T>) {
    return T::record(p, a, b);
  } else if constexpr (requires { a.graph(); }) {
    return primitive_on_values(p, a, b);
  } else {
    return evaluate<T>(p, a, b);
  }
}

}  // namespace detail

namespace math {

/// The symbolic scalar and array of a body, for a variable that starts as a literal:
/// `math::Scalar total = 0`.
using Scalar = detail::Traced;
using Array = detail::TracedArray;

// clang-format off
template <class T> TENON_FN T floor(T x) { return detail::primitive(detail::Primitive::floor, x); }
template <class T> TENON_FN T ceil(T x) { return detail::primitive(detail::Primitive::ceil, x); }
/// Rounds to nearest, with ties to even.
template <class T> TENON_FN T round(T x) { return detail::primitive(detail::Primitive::round, x); }
template <class T> TENON_FN T abs(T x) { return detail::primitive(detail::Primitive::abs, x); }
template <class T> TENON_FN T sqrt(T x) { return detail::primitive(detail::Primitive::sqrt, x); }
template <class T> TENON_FN T exp(T x) { return detail::primitive(detail::Primitive::exp, x); }
template <class T> TENON_FN T expm1(T x) { return detail::primitive(detail::Primitive::expm1, x); }
template <class T> TENON_FN T log(T x) { return detail::primitive(detail::Primitive::log, x); }
template <class T> TENON_FN T log1p(T x) { return detail::primitive(detail::Primitive::log1p, x); }
template <class T> TENON_FN T sin(T x) { return detail::primitive(detail::Primitive::sin, x); }
template <class T> TENON_FN T cos(T x) { return detail::primitive(detail::Primitive::cos, x); }
template <class T> TENON_FN T atan(T x) { return detail::primitive(detail::Primitive::atan, x); }
template <class T> TENON_FN T tanh(T x) { return detail::primitive(detail::Primitive::tanh, x); }
template <class T> TENON_FN T erf(T x) { return detail::primitive(detail::Primitive::erf, x); }

template <class T> std::complex<T> exp(std::complex<T> z) { return std::exp(z); }
template <class T> T abs(std::complex<T> z) { return std::abs(z); }
// clang-format on

/// One over the square root.
template <class T>
TENON_FN T rsqrt(T x) {
  return 1 / math::sqrt(x);
}

template <class Base, class Exponent>
TENON_FN auto pow(Base base, Exponent exponent) {
  return detail::primitive<std::common_type_t<Base, Exponent>>(detail::Primitive::pow, base,
                                                               exponent);
}

/// Returns the remainder, with the sign of `a`. For integers, a `b` of 0 gives 0.
template <class A, class B>
TENON_FN auto fmod(A a, B b) {
  return detail::primitive<detail::Leading<A, B>>(detail::Primitive::rem, a, b);
}

/// `min` and `max` give NaN if either argument is NaN.
template <class A, class B>
TENON_FN auto min(A a, B b) {
  return detail::primitive<detail::Leading<A, B>>(detail::Primitive::min, a, b);
}
template <class A, class B>
TENON_FN auto max(A a, B b) {
  return detail::primitive<detail::Leading<A, B>>(detail::Primitive::max, a, b);
}
template <class T, class Low, class High>
TENON_FN auto clamp(T x, Low low, High high) {
  return math::min(math::max(x, low), high);
}

/// Selects `a` or `b`, which is the only way for a formula to branch. Both are computed.
template <class Condition, class A, class B>
TENON_FN auto where(Condition condition, A a, B b) {
  if constexpr (detail::Symbolic<Condition>) {
    return detail::Leading<detail::Leading<Condition, A>, B>::where(condition, a, b);
  } else {
    using T = std::common_type_t<A, B>;
    return condition ? T(a) : T(b);
  }
}

/// The greatest integer that is not above `x`, which can be a position. NaN gives the least of all,
/// so that it is out of every range.
template <class T>
auto floor_index(T x) {
  const auto whole = math::where(x <= HUGE_VAL, math::floor(x), -HUGE_VAL);
  if constexpr (std::is_arithmetic_v<T>) {
    return detail::convert<std::int64_t>(whole);
  } else {
    return whole.cast(DType::i64);
  }
}

template <class Re, class Im>
auto complex(Re re, Im im) {
  using T = std::common_type_t<Re, Im>;
  if constexpr (std::is_same_v<T, detail::Traced>) {
    return detail::Traced::complex(re, im);
  } else {
    return std::complex<T>(re, im);
  }
}

// These three take real numbers too.
template <class T>
auto real(T z) {
  if constexpr (std::is_arithmetic_v<T>) {
    return z;
  } else {
    return z.real();
  }
}
template <class T>
auto imag(T z) {
  if constexpr (std::is_arithmetic_v<T>) {
    return T(0);
  } else {
    return z.imag();
  }
}
template <class T>
T conj(T z) {
  if constexpr (std::is_arithmetic_v<T>) {
    return z;
  } else {
    return math::complex(z.real(), -z.imag());
  }
}

}  // namespace math
}  // namespace tenon
