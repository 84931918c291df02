#pragma once

/// Bessel functions of order `n`, which is 0 or 1. Near 0 they are their power series, and further
/// out their asymptotic forms times a fitted correction.

#include <numbers>
#include <utility>

#include <tenon/core/recycled.hpp>

#include "op/special/polynomials.hpp"

namespace tenon::detail::special_functions {

/// The series (x/2)^n Σ w(k) (sign x²/4)^k / (k! (k + n)!), with the terms that matter up to
/// `limit`.
struct BesselSeries {
  int n;
  double sign;
  double limit;

  /// With w(k) = 1, it is J or I.
  template <class T>
  T regular(const T& x) const {
    return sum(x, false);
  }

  /// With w(k) = log(x/2) - (ψ(k + 1) + ψ(k + n + 1)) / 2, it is the main part of Y or K.
  template <class T>
  T logarithmic(const T& x) const {
    const T y = (math::log(x) - std::numbers::ln2) * regular(x) - sum(x, true);
    return n == 0 ? y : math::where(x == 0, 0, y);
  }

 private:
  template <class T>
  T sum(const T& x, bool weighted) const {
    const double negligible = is_single(x) ? 0x1p-32 : 0x1p-62;
    RecycledVector<double> coefficients;
    double term = n == 0 ? 1 : 0.5;
    double digamma = -std::numbers::egamma;
    for (int k = 1; std::abs(term) * std::pow(limit, 2 * k - 2) > negligible; ++k) {
      coefficients.push_back(weighted ? term * (digamma + 0.5 * n / k) : term);
      term *= sign / (4 * k * (k + n));
      digamma += 1.0 / k;
    }
    const T even = polynomial(x * x, coefficients);
    return n == 0 ? even : x * even;
  }
};

/// J(x) or Y(x), for x from 4 up. The sine and cosine are of x itself, since subtracting π/4 from
/// it would lose the phase.
template <class T>
T hankel_expansion(int n, bool second_kind, const T& x) {
  const T inverse = 1 / x;
  const T p = fitted(n == 0 ? fits::p0 : fits::p1, inverse * inverse);
  const T q = fitted(n == 0 ? fits::q0 : fits::q1, inverse * inverse) * inverse;
  // Raising the order, or going from J to Y, delays the phase by a quarter turn.
  T cosine = math::cos(x);
  T sine = math::sin(x);
  for (int turns = n + (second_kind ? 1 : 0); turns > 0; --turns) {
    cosine = std::exchange(sine, -cosine);
  }
  const T y = ((p + q) * cosine + (p - q) * sine) * std::numbers::inv_sqrtpi / math::sqrt(x);
  return math::where(x == HUGE_VAL, 0, y);
}

template <class T>
T with_parity(int n, const T& x, const T& y) {
  return n == 0 ? y : math::where(x < 0, -y, y);
}

template <class T>
T bessel_j(int n, const T& x) {
  const BesselSeries series{n, -1, 4};
  const T a = math::abs(x);
  return math::where(a < series.limit, series.regular(x),
                     with_parity(n, x, hankel_expansion(n, false, a)));
}

template <class T>
T bessel_y(int n, const T& x) {
  const BesselSeries series{n, -1, 4};
  const T near = n == 0 ? series.logarithmic(x) : series.logarithmic(x) - 1 / math::abs(x);
  return math::where(x < series.limit, 2 * std::numbers::inv_pi * near,
                     hankel_expansion(n, true, x));
}

template <class T>
T bessel_i(int n, bool scaled, const T& x) {
  const BesselSeries series{n, 1, 8};
  const T a = math::abs(x);
  const auto is_near = a < series.limit;
  T near = series.regular(x);
  T far = fitted(n == 0 ? fits::i0 : fits::i1, 1 / a) / math::sqrt(a);
  if (scaled) {
    near *= math::exp(math::where(is_near, -a, 0));
  } else {
    // exp(a) overflows a little before the result does.
    const T root = math::exp(a * 0.5);
    far = math::where(a == HUGE_VAL, a, far * root * root);
  }
  return math::where(is_near, near, with_parity(n, x, far));
}

template <class T>
T bessel_k(int n, bool scaled, const T& x) {
  const BesselSeries series{n, 1, 2};
  const auto is_near = x < series.limit;
  const T near = n == 0 ? -series.logarithmic(x) : series.logarithmic(x) + 1 / math::abs(x);
  const T far = fitted(n == 0 ? fits::k0 : fits::k1, 1 / x) / math::sqrt(x);
  if (scaled) return math::where(is_near, near * math::exp(math::where(is_near, x, 0)), far);
  return math::where(is_near, near, far * math::exp(-x));
}

}  // namespace tenon::detail::special_functions
