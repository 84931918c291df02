#pragma once

/// Interval arithmetic on formulas. From bounds on the inputs it tells whether a mask shows or
/// hides a whole tile, and whether a formula's integers are small enough to be held in f32.

#include <cmath>

#include "engine/formula.hpp"

namespace tenon::detail::kernels::simd::flex {

/// All values lie from `low` to `high`. The default, NaN, says nothing: they may even be NaN.
struct Interval {
  double low = NAN;
  double high = NAN;

  bool is_known() const { return low <= high; }
  bool is_true() const { return low > 0 || high < 0; }
  bool is_false() const { return low == 0 && high == 0; }
  /// Whether f32 holds every integer in it.
  bool fits_f32() const { return low >= -0x1p24 && high <= 0x1p24; }
};

/// The least interval that has both.
Interval hull(const Interval& a, const Interval& b);

/// From `low` to `high`, if double precision holds those exactly.
Interval of_integers(double low, double high);

/// Writes bounds on the value of each instruction, given those on each input.
void bound(const Formula& formula, const Interval* inputs, Interval* values);

/// The formula with f32 in place of i64. It gives the same results wherever `is_exact_in_f32`.
Formula in_f32(const Formula& formula);
/// `values` are from `bound`.
bool is_exact_in_f32(const Formula& formula, const Interval* values);

}  // namespace tenon::detail::kernels::simd::flex
