/// Intervals as sets, and their conversions between types.

#include "interval.hpp"

#include <cfloat>
#include <iomanip>
#include <sstream>

namespace tenon::test {
namespace {

using detail::convert;

double nearest_in(DType dtype, double value) {
  switch (dtype) {
    case DType::f16: return convert<double>(convert<f16>(value));
    case DType::bf16: return convert<double>(convert<bf16>(value));
    case DType::f32: return static_cast<float>(value);
    default: return value;
  }
}

Interval wrapped_to(const Interval& x, DType dtype) {
  const Interval all = Interval::anything(dtype);
  if (!x.is_point()) return all.contains(x) ? x : all;
  const int unused = 64 - bit_width(dtype);
  const std::uint64_t raised = static_cast<std::uint64_t>(x.bits) << unused;
  return Interval::of_integer(all.low < 0 ? static_cast<std::int64_t>(raised) >> unused
                                          : static_cast<std::int64_t>(raised >> unused),
                              dtype);
}

Interval truncated_to(const Interval& x, DType dtype) {
  Interval result;
  const auto include = [&](double value) {
    result = hull(result, dtype == DType::u64
                              ? Interval::of_integer(
                                    static_cast<std::int64_t>(convert<std::uint64_t>(value)), dtype)
                              : Interval::of_integer(convert<std::int64_t>(value)));
  };
  if (x.has_finite()) {
    include(x.low);
    include(x.high);
  }
  if (x.has_nan) include(NAN);
  if (x.has_plus_infinity) include(HUGE_VAL);
  if (x.has_minus_infinity) include(-HUGE_VAL);
  return wrapped_to(result, dtype);
}

}  // namespace

Interval Interval::of_real(double value) {
  Interval x;
  x.include(value);
  return x;
}

Interval Interval::of_integer(std::int64_t bits, DType dtype) {
  const double value = dtype == DType::u64 ? static_cast<double>(static_cast<std::uint64_t>(bits))
                                           : static_cast<double>(bits);
  return {value, value, bits};
}

Interval Interval::anything(DType dtype) {
  if (dtype == DType::boolean) return {0, 1};
  if (!is_integer(dtype)) return {-DBL_MAX, DBL_MAX, 0, -1, true, true, true};
  const double count = std::ldexp(1, bit_width(dtype));
  return dtype <= DType::i64 ? Interval{-count / 2, count / 2 - 1} : Interval{0, count - 1};
}

bool Interval::is_exact() const {
  if (has_finite()) return is_point();
  return int{has_nan} + int{has_plus_infinity} + int{has_minus_infinity} == 1;
}

void Interval::include(double value) {
  if (std::isfinite(value)) {
    low = std::min(low, value);
    high = std::max(high, value);
  } else if (std::isnan(value)) {
    has_nan = true;
  } else {
    (value > 0 ? has_plus_infinity : has_minus_infinity) = true;
  }
}

bool Interval::contains(const Interval& other) const {
  if (is_point() && other.is_point() && bits != other.bits) return false;
  return low <= other.low && high >= other.high && has_nan >= other.has_nan &&
         has_plus_infinity >= other.has_plus_infinity &&
         has_minus_infinity >= other.has_minus_infinity;
}

std::string to_string(const Interval& x) {
  std::ostringstream text;
  text << std::setprecision(x.high - x.low < 1e-8 * x.magnitude() ? 17 : 9);
  if (x.low == x.high && x.bits != 0) {
    const auto bits = static_cast<std::uint64_t>(x.bits);
    text << (x.low < 0 ? " or -" : " or ") << (x.low < 0 ? 0 - bits : bits);
  } else if (x.has_finite()) {
    text << " or " << x.low;
    if (x.low < x.high) text << " to " << x.high;
  }
  if (x.has_nan) text << " or NaN";
  if (x.has_plus_infinity) text << " or inf";
  if (x.has_minus_infinity) text << " or -inf";
  return text.str().empty() ? "nothing" : text.str().substr(4);
}

Interval hull(const Interval& a, const Interval& b) {
  Interval both{.low = std::min(a.low, b.low),
                .high = std::max(a.high, b.high),
                .has_nan = a.has_nan || b.has_nan,
                .has_plus_infinity = a.has_plus_infinity || b.has_plus_infinity,
                .has_minus_infinity = a.has_minus_infinity || b.has_minus_infinity};
  if (both.low != both.high) return both;
  if (a.has_finite() && b.has_finite() && a.bits != b.bits) {
    // Two large integers have the same nearest double.
    return {std::nextafter(both.low, -HUGE_VAL), std::nextafter(both.high, HUGE_VAL)};
  }
  both.bits = a.has_finite() ? a.bits : b.bits;
  return both;
}

FloatFormat FloatFormat::of(DType lane) {
  if (lane == DType::f32) return {FLT_EPSILON, FLT_TRUE_MIN, FLT_MAX};
  // The oracle's own rounding is as large as that of the code under test, so it counts twice.
  return {2 * DBL_EPSILON, 2 * DBL_TRUE_MIN, DBL_MAX};
}

Interval with_rounding(Interval x, DType lane, double ulps) {
  if (!x.has_finite()) return x;
  const FloatFormat format = FloatFormat::of(lane);
  const auto moved = [&](double end, double direction) {
    if (static_cast<float>(end) == end) return end;
    const double error = ulps * std::max(format.epsilon * std::abs(end), format.least_subnormal);
    const double result = std::clamp(end + direction * error, -DBL_MAX, DBL_MAX);
    return end > 0 ? std::max(result, 0.0) : std::min(result, 0.0);
  };
  x.low = moved(x.low, -1);
  x.high = moved(x.high, 1);
  x.has_plus_infinity = x.has_plus_infinity || x.high > format.greatest;
  x.has_minus_infinity = x.has_minus_infinity || x.low < -format.greatest;
  return x;
}

Interval rounded_to(const Interval& x, DType dtype) {
  Interval result{.has_nan = x.has_nan,
                  .has_plus_infinity = x.has_plus_infinity,
                  .has_minus_infinity = x.has_minus_infinity};
  if (!x.has_finite()) return result;
  const double low = nearest_in(dtype, x.low);
  const double high = nearest_in(dtype, x.high);
  result.include(low);
  result.include(high);
  if (low < high && std::isinf(low)) result.include(x.low);
  if (low < high && std::isinf(high)) result.include(x.high);
  return result;
}

Interval converted(const Interval& x, DType from, DType to) {
  if (from == to) return x;
  if (to == DType::boolean) {
    if (x.may_be_zero() && x.may_be_nonzero()) return Interval::anything(to);
    return Interval::of_integer(x.may_be_zero() ? 0 : 1);
  }
  if (is_integer(to)) return is_float(from) ? truncated_to(x, to) : wrapped_to(x, to);
  if (is_float(from)) return to == DType::f64 ? x : hull(x, rounded_to(x, to));
  if (to != DType::f64 && from != DType::u64 && x.is_point()) {
    // Going through a double would round twice.
    return converted(Interval::of_real(static_cast<float>(x.bits)), DType::f32, to);
  }
  return converted({x.low, x.high}, DType::f64, to);
}

Interval where(const Interval& condition, const Interval& a, const Interval& b) {
  if (!condition.may_be_zero()) return a;
  return condition.may_be_nonzero() ? hull(a, b) : b;
}

}  // namespace tenon::test
