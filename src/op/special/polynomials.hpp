#pragma once

/// What the special functions share. `T` is `double` or `Traced`.
///
/// A formula computes every branch at every element. So a branch gets a harmless argument where it
/// is not taken, which keeps `log` and `exp` off their slow paths. And since derivatives are those
/// of the approximations, no branch has a corner where the function has none.

#include <span>

#include <tenon/op/math.hpp>

#include "op/special/tables.hpp"
#include "op/term.hpp"

namespace tenon::detail::special_functions {

inline bool is_single(double /*x*/) { return false; }
inline bool is_single(const Traced& x) { return x.term().lane() == DType::f32; }

/// The coefficients go from the constant up.
template <class T>
T polynomial(const T& x, std::span<const double> coefficients) {
  T sum = coefficients.back();
  for (std::size_t i = coefficients.size() - 1; i-- > 0;) sum = sum * x + coefficients[i];
  return sum;
}

template <class T>
T fitted(const fits::Fit& fit, const T& u) {
  return polynomial((u - fit.centre) * (1 / fit.radius), is_single(u) ? fit.f32 : fit.f64);
}

/// Unlike that of `abs`, its slope at 0 is 1.
template <class T>
T magnitude(const T& x) {
  return math::where(x < 0, -x, x);
}

}  // namespace tenon::detail::special_functions
