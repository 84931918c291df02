#pragma once

/// The complement and the inverse of the error function.

#include "op/special/polynomials.hpp"

namespace tenon::detail::special_functions {

template <class T>
T erfc(const T& x) {
  // The result has underflowed by 28.
  const T a = math::min(magnitude(x), 28);
  const T scaled = fitted(fits::erfcx, (a - 4) / (a + 4)) / (1 + 2 * a);
  // exp would magnify the rounding of a². The square of `head` is exact.
  const T head = math::round(a * 128) * (1.0 / 128);
  const T tail = scaled * math::exp((head - a) * (head + a)) * math::exp(-head * head);
  return math::where(x < 0, 2 - tail, tail);
}

/// In the variable of Giles's "Approximating the erfinv function".
template <class T>
T erfinv(const T& x) {
  const T w = -math::log((1 - x) * (1 + x));
  const T root = math::sqrt(w);
  T outer = fitted(fits::erfinv_flank, root);
  // No f32 is near enough to 1 for the tail.
  if (!is_single(x)) outer = math::where(w < 16, outer, fitted(fits::erfinv_tail, root));
  return x *
         math::where(w < 4, fitted(fits::erfinv_centre, w), math::where(w == HUGE_VAL, w, outer));
}

}  // namespace tenon::detail::special_functions
