#include "cpu/flex_attention/intervals.hpp"

#include <algorithm>

namespace tenon::detail::kernels::simd::flex {
namespace {

/// Exact bounds, as a lane holds them. Rounding keeps the order of numbers, so they still hold.
Interval in_lane(DType lane, double low, double high) {
  if (lane == DType::i64) return of_integers(low, high);
  if (lane == DType::f32) return {static_cast<float>(low), static_cast<float>(high)};
  return lane == DType::f64 ? Interval{low, high} : Interval{};
}

Interval truth(bool is_always, bool is_never) {
  return {is_always ? 1.0 : 0.0, is_never ? 0.0 : 1.0};
}

bool is_finite(const Interval& x) { return std::isfinite(x.low) && std::isfinite(x.high); }

/// Nothing is known of the other primitives, whose masks are then looked at element by element.
Interval arithmetic(Primitive primitive, const Interval& a, const Interval& b) {
  using enum Primitive;
  if (!is_finite(a) || !is_finite(b)) return {};
  switch (primitive) {
    case neg: return {-a.high, -a.low};
    case abs: return {std::max({a.low, -a.high, 0.0}), std::max(-a.low, a.high)};
    case add: return {a.low + b.low, a.high + b.high};
    case sub: return {a.low - b.high, a.high - b.low};
    case mul: {
      const auto [low, high] =
          std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
      return {low, high};
    }
    case min: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case max: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    default: return {};
  }
}

Interval literal_of(const Instruction& instruction) {
  const double value = instruction.lane == DType::f32 ? instruction.literal<float>()
                       : instruction.lane == DType::f64
                           ? instruction.literal<double>()
                           : static_cast<double>(instruction.literal<std::int64_t>());
  return {value, value};
}

/// Only conversions that keep the order of numbers are followed.
Interval converted(const Interval& x, DType from, DType to) {
  return is_float(from) && !is_float(to) ? Interval{} : in_lane(to, x.low, x.high);
}

/// Before the rounding to the instruction's lane.
Interval exact_bounds(const Formula& formula, const Instruction& instruction,
                      const Interval* inputs, const Interval* values) {
  using enum Primitive;
  const std::int32_t* arguments = instruction.arguments;
  if (instruction.primitive == load) return inputs[arguments[0]];
  if (instruction.primitive == literal) return literal_of(instruction);
  const Interval& a = values[arguments[0]];
  const Interval& b = arity(instruction.primitive) > 1 ? values[arguments[1]] : a;
  switch (instruction.primitive) {
    case cast:
      return converted(converted(a, formula.code[arguments[0]].lane, instruction.through),
                       instruction.through, instruction.lane);
    case less: return truth(a.high < b.low, a.low >= b.high);
    case less_equal: return truth(a.high <= b.low, a.low > b.high);
    case equal: return truth(a.low == b.high && a.high == b.low, a.high < b.low || a.low > b.high);
    case where: {
      const Interval& c = values[arguments[2]];
      return a.is_true() ? b : a.is_false() ? c : hull(b, c);
    }
    default: return arithmetic(instruction.primitive, a, b);
  }
}

}  // namespace

Interval hull(const Interval& a, const Interval& b) {
  if (!a.is_known() || !b.is_known()) return {};
  return {std::min(a.low, b.low), std::max(a.high, b.high)};
}

Interval of_integers(double low, double high) {
  return low > -0x1p53 && high < 0x1p53 ? Interval{low, high} : Interval{};
}

void bound(const Formula& formula, const Interval* inputs, Interval* values) {
  for (std::size_t i = 0; i < formula.code.size(); ++i) {
    const Instruction& instruction = formula.code[i];
    const auto [low, high] = exact_bounds(formula, instruction, inputs, values);
    values[i] = in_lane(instruction.lane, low, high);
  }
}

Formula in_f32(const Formula& formula) {
  // A zero goes first, so all other instructions move by one.
  Formula narrow{{Instruction::literal(0.0F)}, formula.results};
  for (int& result : narrow.results) ++result;
  for (Instruction instruction : formula.code) {
    if (instruction.primitive == Primitive::literal && instruction.lane == DType::i64) {
      instruction = Instruction::literal(static_cast<float>(instruction.literal<std::int64_t>()));
    }
    for (int i = 0; i < arity(instruction.primitive); ++i) ++instruction.arguments[i];
    if (instruction.lane == DType::i64) instruction.lane = DType::f32;
    if (instruction.through == DType::i64) instruction.through = DType::f32;
    // All that is left of a conversion is that integers have no -0, which adding 0 removes.
    if (instruction.primitive == Primitive::cast && instruction.through == DType::f32 &&
        formula.code[instruction.arguments[0] - 1].lane == DType::i64 &&
        instruction.lane == DType::f32) {
      instruction = {Primitive::add, DType::f32, DType::f32, {instruction.arguments[0], 0}};
    }
    narrow.code.push_back(instruction);
  }
  return narrow;
}

bool is_exact_in_f32(const Formula& formula, const Interval* values) {
  for (std::size_t i = 0; i < formula.code.size(); ++i) {
    const Instruction& instruction = formula.code[i];
    const bool is_whole = instruction.lane == DType::i64 || instruction.through == DType::i64;
    if (is_whole && !values[i].fits_f32()) return false;
  }
  return true;
}

}  // namespace tenon::detail::kernels::simd::flex
