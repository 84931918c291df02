#pragma once

/// The logarithm of the gamma function, and its derivatives.

#include <numbers>

#include <tenon/core/recycled.hpp>

#include "op/special/polynomials.hpp"

namespace tenon::detail::special_functions {

/// The Bernoulli numbers B2, B4 and so on.
inline constexpr double bernoulli[] = {1.0 / 6,   -1.0 / 30,     1.0 / 42,
                                       -1.0 / 30, 5.0 / 66,      -691.0 / 2730,
                                       7.0 / 6,   -3617.0 / 510, 43867.0 / 798};

/// The part of Stirling's series that is a polynomial in u = 1 / z², after `n + 1` derivatives: its
/// coefficients are B2k (2k + n - 1)! / (2k)!, for k from 1.
template <class T>
T stirling_terms(int n, const T& u) {
  RecycledVector<double> coefficients(is_single(u) ? 5 : std::size(bernoulli));
  for (int k = 1; k <= std::ssize(coefficients); ++k) {
    double ratio = 1;
    for (int i = 2 * k + 1; i < 2 * k + n; ++i) ratio *= i;
    for (int i = 2 * k + n; i <= 2 * k; ++i) ratio /= i;
    coefficients[k - 1] = bernoulli[k - 1] * ratio;
  }
  return polynomial(u, coefficients);
}

/// For x from -0.5 up.
template <class T>
T lgamma_of_positive(const T& x) {
  // Γ(x + 1) = x Γ(x) leads to 2 + t. Since t is exact, the zeros at 1 and 2 lose no digits.
  constexpr int last = 8;
  const T whole = math::round(x);
  const T t = x - whole;
  T factors = math::where(whole < 1, math::abs(x) * (x + 1), math::where(whole < 2, x, 1));
  for (int j = 1; j <= last - 2; ++j) factors *= math::where(whole >= j + 2, x - j, 1);
  const T logarithm = math::log(math::where(whole > last, x, factors));
  const T near = t * fitted(fits::lgamma, t) + math::where(whole < 2, -logarithm, logarithm);

  const T inverse = 1 / x;
  const double constant = (std::log(2 * std::numbers::pi) - 1) / 2;
  const T far =
      (x - 0.5) * (logarithm - 1) + (constant + inverse * stirling_terms(-1, inverse * inverse));
  return math::where(whole > last, far, near);
}

template <class T>
T lgamma(const T& x) {
  using std::numbers::pi;
  // Γ(x) Γ(-x) = -π / (x sin πx)
  const auto reflects = x < -0.5;
  const T direct = lgamma_of_positive<T>(math::where(reflects, -x, x));
  const T sine = math::sin(pi * (x - math::round(x)));
  const T reflected = -math::log(math::where(reflects, math::abs(x * sine) / pi, 1)) - direct;
  // From there down, every number is a pole.
  return math::where(x < -0x1p53, HUGE_VAL, math::where(reflects, reflected, direct));
}

/// For x from 0 up. It sums the first terms of Σ n! / (x + j)^(n + 1), and leaves the rest to
/// Stirling's series.
template <class T>
T polygamma_of_positive(int n, const T& x) {
  // The factor comes first, so that the product underflows only if its result does.
  const auto times_power = [](T factor, const T& base, int exponent) {
    for (int i = 0; i < exponent; ++i) factor *= base;
    return factor;
  };
  double factorial = 1;
  for (int i = 2; i <= n; ++i) factorial *= i;

  const int terms = is_single(x) ? 6 : 10;
  const T z = x + terms;
  const T inverse = 1 / z;
  const T series = factorial / 2 + inverse * stirling_terms(n, inverse * inverse);
  T sum = times_power(series, inverse, n + 1);
  if (n > 0) sum += times_power(factorial / n, inverse, n);
  for (int j = terms - 1; j >= 0; --j)
    sum += times_power(factorial, 1 / (j > 0 ? x + j : x), n + 1);
  if (n == 0) return math::log(z) - sum;
  return n % 2 == 1 ? sum : -sum;
}

/// The `n`th derivative of π cot πx, which is a polynomial in cot πx.
template <class T>
T cotangent_derivative(int n, const T& x) {
  using std::numbers::pi;
  RecycledVector<double> coefficients{0, pi};
  for (int order = 0; order < n; ++order) {
    RecycledVector<double> next(coefficients.size() + 1);
    for (int i = 1; i < std::ssize(coefficients); ++i) {
      next[i - 1] -= pi * i * coefficients[i];
      next[i + 1] -= pi * i * coefficients[i];
    }
    coefficients = std::move(next);
  }
  const T r = x - math::round(x);
  // This cosine is exactly 0 at a half.
  const T y = polynomial(math::sin(pi * (0.5 - magnitude(r))) / math::sin(pi * r), coefficients);
  // An even derivative has no one sign at a pole.
  return n % 2 == 1 ? y : math::where(r == 0, std::numeric_limits<double>::quiet_NaN(), y);
}

template <class T>
T polygamma(int n, const T& x) {
  // ψ(1 - x) - ψ(x) = π cot πx
  const T direct = polygamma_of_positive<T>(n, math::where(x < 0, 1 - x, x));
  return math::where(x < 0, (n % 2 == 0 ? direct : -direct) - cotangent_derivative(n, x), direct);
}

}  // namespace tenon::detail::special_functions
