#pragma once

/// Special functions for formulas, under SciPy's names:
///
///     auto operator()(auto r) const { return 2 * math::j1(r) / r; }
///
/// Each is made of the functions in `math.hpp`, so it is vectorised, fused, differentiated and
/// saved as any formula is. Each also takes plain numbers on the CPU and, with
/// `ops/numerics/special.hpp`, the values of a graph. `docs/numerics.md` gives their accuracy.

#include <tenon/op/math.hpp>

namespace tenon {
namespace detail {

struct SpecialFunction {
  enum class Kind : std::uint8_t { lgamma, polygamma, erfc, erfinv, j, y, i, k, ie, ke };

  Kind kind;
  int order = 0;
};

/// Beyond it, the terms of the sum overflow f32.
inline constexpr int highest_polygamma = 20;

// An integer counts as an f64, traced or not.
double evaluate_special(SpecialFunction f, double x);
Traced evaluate_special(SpecialFunction f, const Traced& x);

template <SpecialFunction::Kind Kind, class T>
auto special(const T& x, int order = 0) {
  if constexpr (std::is_same_v<T, float>) {
    return static_cast<float>(evaluate_special(SpecialFunction{Kind, order}, x));
  } else if constexpr (std::is_arithmetic_v<T>) {
    return evaluate_special(SpecialFunction{Kind, order}, static_cast<double>(x));
  } else {
    return evaluate_special(SpecialFunction{Kind, order}, x);
  }
}

}  // namespace detail

namespace math {

// clang-format off
/// The logarithm of the gamma function's magnitude.
template <class T> auto lgamma(T x) { return detail::special<detail::SpecialFunction::Kind::lgamma>(x); }
/// The `n`th derivative of `digamma`, which is that of `lgamma`. `n` is from 0 to 20.
template <class T> auto polygamma(int n, T x) { return detail::special<detail::SpecialFunction::Kind::polygamma>(x, n); }
template <class T> auto digamma(T x) { return math::polygamma(0, x); }

/// 1 - erf(x), without the cancellation.
template <class T> auto erfc(T x) { return detail::special<detail::SpecialFunction::Kind::erfc>(x); }
template <class T> auto erfinv(T x) { return detail::special<detail::SpecialFunction::Kind::erfinv>(x); }

// Bessel functions of the first and second kinds.
template <class T> auto j0(T x) { return detail::special<detail::SpecialFunction::Kind::j>(x, 0); }
template <class T> auto j1(T x) { return detail::special<detail::SpecialFunction::Kind::j>(x, 1); }
template <class T> auto y0(T x) { return detail::special<detail::SpecialFunction::Kind::y>(x, 0); }
template <class T> auto y1(T x) { return detail::special<detail::SpecialFunction::Kind::y>(x, 1); }

// Modified Bessel functions.
template <class T> auto i0(T x) { return detail::special<detail::SpecialFunction::Kind::i>(x, 0); }
template <class T> auto i1(T x) { return detail::special<detail::SpecialFunction::Kind::i>(x, 1); }
template <class T> auto k0(T x) { return detail::special<detail::SpecialFunction::Kind::k>(x, 0); }
template <class T> auto k1(T x) { return detail::special<detail::SpecialFunction::Kind::k>(x, 1); }

// The same times exp(-|x|) for I, and times exp(x) for K, which keeps them in range.
template <class T> auto i0e(T x) { return detail::special<detail::SpecialFunction::Kind::ie>(x, 0); }
template <class T> auto i1e(T x) { return detail::special<detail::SpecialFunction::Kind::ie>(x, 1); }
template <class T> auto k0e(T x) { return detail::special<detail::SpecialFunction::Kind::ke>(x, 0); }
template <class T> auto k1e(T x) { return detail::special<detail::SpecialFunction::Kind::ke>(x, 1); }
// clang-format on

}  // namespace math
}  // namespace tenon
