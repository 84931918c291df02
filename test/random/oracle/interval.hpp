#pragma once

/// Interval arithmetic in float64. An `Interval` holds every value that a correct implementation
/// may give for one number, and each function here maps such sets to the set for its result.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include <tenon/core/primitive.hpp>

namespace tenon::test {

using detail::Primitive;

struct Interval {
  /// The finite values, of which there are none if `low > high`. They may lie beyond the range of
  /// the number's type, since a fused kernel need not overflow where separate ones would.
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  /// The bits of an integer with `low == high`, which a double may be too short for.
  std::int64_t bits = 0;
  /// For the result of a product or convolution, the position of its `Sum` in a `KeptSums`.
  std::int32_t kept_sum = -1;
  bool has_nan = false;
  bool has_plus_infinity = false;
  bool has_minus_infinity = false;

  /// The value may be NaN or infinite.
  static Interval of_real(double value);
  static Interval of_integer(std::int64_t bits, DType dtype = DType::i64);
  static Interval anything(DType dtype);

  bool has_finite() const { return low <= high; }
  bool has_non_finite() const { return has_nan || has_plus_infinity || has_minus_infinity; }
  /// Whether it is one finite number. The two zeros count as one.
  bool is_point() const { return low == high && !has_non_finite(); }
  /// Whether it is one value, finite or not.
  bool is_exact() const;
  bool is_non_negative() const { return low >= 0 && !has_nan && !has_minus_infinity; }
  bool may_be_zero() const { return low <= 0 && high >= 0; }
  bool may_be_nonzero() const { return has_non_finite() || low < 0 || high > 0; }
  /// Of the largest finite value.
  double magnitude() const { return has_finite() ? std::max(-low, high) : 0; }

  void include(double value);
  /// Whether all values of `other` are among these.
  bool contains(const Interval& other) const;
};

using Intervals = std::vector<Interval>;

std::string to_string(const Interval& x);

/// The least interval that contains both.
Interval hull(const Interval& a, const Interval& b);

/// What is needed of f32 or f64 to bound its rounding.
struct FloatFormat {
  /// The gap between 1 and the next number, which is twice the error of one rounding.
  double epsilon;
  double least_subnormal;
  double greatest;

  static FloatFormat of(DType lane);
};

/// Adds an error of `ulps` units in the last place to a result, which keeps its sign and may
/// overflow. An end that f32 holds exactly stays, since rounding is monotonic.
Interval with_rounding(Interval x, DType lane, double ulps = 1);

/// The values of `x` once they have been stored in a real type.
Interval rounded_to(const Interval& x, DType dtype);

/// A conversion that narrows a real may be left out, as when half types are computed in f32.
Interval converted(const Interval& x, DType from, DType to);

/// The result of an arithmetic primitive in a lane (f32, f64, i64 or u64), rounding included.
Interval apply(Primitive primitive, DType lane, const Interval& a, const Interval& b = {});
/// The same for one number on both sides, as in a square, which cannot be negative.
Interval apply_to_itself(Primitive primitive, DType lane, const Interval& x);
/// The same for reals, without rounding.
Interval apply_exactly(Primitive primitive, const Interval& a, const Interval& b = {});

Interval where(const Interval& condition, const Interval& a, const Interval& b);

}  // namespace tenon::test
