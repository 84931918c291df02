/// The primitives of formulas on intervals.
///
/// Between its poles and kinks, each is monotonic in each argument. So its range is found by trying
/// the ends of each interval, the values around such a point, and the values that are not finite.

#include <cfloat>

#include <tenon/core/list.hpp>

#include "interval.hpp"

namespace tenon::test {
namespace {

/// The accuracy that docs/kernels.md promises of `exp`, `sin` and the like.
constexpr double function_ulps = 4;
/// Dividing may be replaced by multiplying with the reciprocal, which rounds twice.
constexpr double division_ulps = 2;

using Samples = List<double, 16>;

Samples samples_of(const Interval& x, std::initializer_list<double> turning_points = {0.0}) {
  Samples samples;
  if (x.has_finite()) samples.push_back(x.low);
  if (x.low < x.high) samples.push_back(x.high);
  for (const double point : turning_points) {
    if (point < x.low || point > x.high) continue;
    samples.push_back(point);
    // Kernels differ in the sign that they give a zero.
    if (point == 0) samples.push_back(-point);
    if (x.low < point) samples.push_back(std::nextafter(point, -HUGE_VAL));
    if (x.high > point) samples.push_back(std::nextafter(point, HUGE_VAL));
  }
  if (x.has_nan) samples.push_back(NAN);
  if (x.has_plus_infinity) samples.push_back(HUGE_VAL);
  if (x.has_minus_infinity) samples.push_back(-HUGE_VAL);
  return samples;
}

Interval range_over(Primitive primitive, const Samples& left, const Samples& right) {
  const auto is_ordinary = [](double x) { return std::isfinite(x) && x != 0; };
  Interval range;
  for (const double a : left) {
    for (const double b : right) {
      const double value = detail::evaluate(primitive, a, b);
      range.include(value);
      // On the way to an overflow of the double itself lie all the finite values.
      if (std::isinf(value) && is_ordinary(a) && is_ordinary(b) && primitive != Primitive::log1p) {
        range.include(std::copysign(DBL_MAX, value));
      }
    }
  }
  return range;
}

Interval sine_or_cosine(Primitive primitive, const Interval& x) {
  Interval range{.has_nan = x.has_non_finite()};
  if (!x.has_finite()) return range;
  // The slope is at most 1.
  const double first = detail::evaluate(primitive, x.low);
  const double last = detail::evaluate(primitive, x.high);
  const double reach = x.high / 2 - x.low / 2;
  range.low = std::max(std::min({first, last, (first + last) / 2 - reach}), -1.0);
  range.high = std::min(std::max({first, last, (first + last) / 2 + reach}), 1.0);
  return range;
}

Interval remainder_of(const Interval& a, const Interval& b) {
  Interval range = range_over(Primitive::rem, samples_of(a), samples_of(b));
  if (!a.has_finite() || !b.has_finite() || (a.low == a.high && b.low == b.high)) return range;
  const Interval quotient = with_rounding(apply_exactly(Primitive::div, a, b), DType::f64);
  if (quotient.has_non_finite() || std::trunc(quotient.low) != std::trunc(quotient.high) ||
      quotient.magnitude() > 1 / DBL_EPSILON) {
    range.include(std::max(std::min(a.low, 0.0), -b.magnitude()));
    range.include(std::min(std::max(a.high, 0.0), b.magnitude()));
  }
  return range;
}

Interval power_of(const Interval& base, const Interval& exponent) {
  // The power of a negative base is real only for whole exponents, and then has either sign.
  if (exponent.low < exponent.high && (base.low < 0 || base.has_minus_infinity)) {
    return Interval::anything(DType::f64);
  }
  return range_over(Primitive::pow, samples_of(base, {-1.0, 0.0, 1.0}), samples_of(exponent));
}

Interval equality_of(const Interval& a, const Interval& b) {
  const bool may_be_equal = std::max(a.low, b.low) <= std::min(a.high, b.high) ||
                            (a.has_plus_infinity && b.has_plus_infinity) ||
                            (a.has_minus_infinity && b.has_minus_infinity);
  return {may_be_equal && a.is_exact() && b.is_exact() ? 1.0 : 0.0, may_be_equal ? 1.0 : 0.0};
}

Interval with_division_error(DType lane, Interval quotient, const Interval& divisor) {
  quotient = with_rounding(quotient, lane, division_ulps);
  // The reciprocal of so large a divisor is subnormal, and the fused sigmoid flushes it to zero.
  const bool may_flush = lane == DType::f32 && divisor.magnitude() > 1 / FLT_MIN;
  if (may_flush && quotient.has_finite()) quotient.include(0);
  return quotient;
}

/// Unlike arithmetic, a library's function may miss a result that its type holds exactly.
Interval with_function_error(Primitive primitive, DType lane, Interval y) {
  using enum Primitive;
  if (!y.has_finite()) return y;
  const double error = function_ulps * FloatFormat::of(lane).epsilon;
  y.low = std::max(y.low - error * std::abs(y.low), -DBL_MAX);
  y.high = std::min(y.high + error * std::abs(y.high), DBL_MAX);
  // In a subnormal result, the last place is not relative to the value.
  if (y.magnitude() < FLT_MIN) y = with_rounding(y, lane, function_ulps);
  y = with_rounding(y, lane);
  if (primitive == sin || primitive == cos || primitive == tanh || primitive == erf) {
    y.low = std::max(y.low, -1.0);
    y.high = std::min(y.high, 1.0);
  }
  return y;
}

Interval apply_to_integers(Primitive primitive, DType lane, const Interval& a, const Interval& b) {
  using enum Primitive;
  const bool is_unary = arity(primitive) == 1;
  if (a.is_point() && (is_unary || b.is_point())) {
    if (lane == DType::i64) return Interval::of_integer(evaluate(primitive, a.bits, b.bits));
    const auto bits = detail::evaluate<std::uint64_t>(primitive, a.bits, b.bits);
    return Interval::of_integer(static_cast<std::int64_t>(bits), lane);
  }
  // Doubles stand in for integers while they hold them exactly.
  const auto fits = [](const Interval& x) { return x.magnitude() < 1 / DBL_EPSILON; };
  const Interval unknown = Interval::anything(is_comparison(primitive) ? DType::boolean : lane);
  const bool is_on_bits = primitive >= bit_and && primitive <= bit_xor;
  if (!fits(a) || !fits(b) || is_on_bits || primitive == pow) return unknown;
  const Interval result = apply_exactly(primitive, a, b);
  if (!fits(result) || !unknown.contains({result.low, result.high}) || result.has_non_finite()) {
    return unknown;
  }
  return converted(result, DType::f64, lane);
}

}  // namespace

Interval apply_exactly(Primitive primitive, const Interval& a, const Interval& b) {
  using enum Primitive;
  const bool is_unary = arity(primitive) == 1;
  if (a.is_point() && (is_unary || b.is_point())) {
    const double value = evaluate(primitive, a.low, b.low);
    if (std::isfinite(value)) return {value, value};
  }
  switch (primitive) {
    case sin:
    case cos: return sine_or_cosine(primitive, a);
    case log1p: return range_over(primitive, samples_of(a, {-1.0}), {1.0});
    case rem: return remainder_of(a, b);
    case pow: return power_of(a, b);
    case equal: return equality_of(a, b);
    default: return range_over(primitive, samples_of(a), is_unary ? Samples{1.0} : samples_of(b));
  }
}

Interval apply(Primitive primitive, DType lane, const Interval& a, const Interval& b) {
  using enum Primitive;
  if (is_integer(lane)) return apply_to_integers(primitive, lane, a, b);
  const Interval result = apply_exactly(primitive, a, b);
  switch (primitive) {
    case neg:
    case abs:
    case floor:
    case ceil:
    case round:
    case rem:
    case min:
    case max:
    case less:
    case less_equal:
    case equal: return result;
    case add:
    case sub:
    case mul:
    case sqrt: return with_rounding(result, lane);
    case div: return with_division_error(lane, result, b);
    default: {
      const bool is_of_zero = primitive != pow && a.is_point() && a.low == 0;
      return is_of_zero ? result : with_function_error(primitive, lane, result);
    }
  }
}

Interval apply_to_itself(Primitive primitive, DType lane, const Interval& x) {
  if (is_float(lane) && primitive == Primitive::mul) {
    const Interval magnitude = apply_exactly(Primitive::abs, x);
    return apply(primitive, lane, magnitude, magnitude);
  }
  if (is_float(lane) && primitive == Primitive::equal && !x.has_nan) return Interval::of_real(1);
  return apply(primitive, lane, x, x);
}

}  // namespace tenon::test
