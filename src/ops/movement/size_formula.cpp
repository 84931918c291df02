/// Evaluates a formula on sizes. Integer arithmetic stays algebra, and a comparison becomes a
/// guard. Exporters also compute sizes in floats, as in floor(size * 0.5), and each such step is a
/// symbol.

#include <bit>

#include "core/size_table.hpp"
#include "op/term.hpp"
#include "ops/movement/shape_arithmetic.hpp"
#include "ops/movement/size_functions.hpp"

namespace tenon::detail {
namespace {

bool is_real(DType dtype) { return dtype == DType::f32 || dtype == DType::f64; }

/// Only steps that IEEE 754 rounds exactly are sure to give what a kernel would.
bool is_exact(Primitive primitive) {
  using enum Primitive;
  return primitive <= sqrt || (primitive >= add && primitive != pow);
}

std::int64_t bits_of(double real, DType dtype) {
  return std::bit_cast<std::int64_t>(dtype == DType::f32 ? static_cast<float>(real) : real);
}

std::int64_t converted(std::int64_t value, DType from, DType to) {
  const auto real = std::bit_cast<double>(value);
  if (to == DType::boolean) return (is_real(from) ? real != 0 : value != 0) ? 1 : 0;
  if (to == DType::f32 && !is_real(from)) return bits_of(static_cast<float>(value), to);
  if (is_real(to)) return bits_of(is_real(from) ? real : static_cast<double>(value), to);
  if (to == DType::i32)
    return is_real(from) ? convert<std::int32_t>(real) : static_cast<int>(value);
  return is_real(from) ? convert<std::int64_t>(real) : value;
}

/// `compute(arguments)`, as a new symbol unless they are constants.
Size applied(const std::string& name, const std::vector<Size>& arguments, FormulaStep compute) {
  if (SizeTable* table = table_of(arguments)) {
    return table->function(name, arguments, compute, false);
  }
  std::array<std::int64_t, 2> values{};
  std::ranges::transform(arguments, values.begin(), &Size::value);
  return compute(values);
}

Size cast_size(const Size& x, DType from, DType to) {
  if (from == to || (to == DType::i64 && !is_real(from))) return x;
  if (to == DType::boolean && !is_real(from)) return x == 0 ? 0 : 1;
  constexpr std::int64_t most = std::numeric_limits<std::int32_t>::max();
  if (to == DType::i32 && !is_real(from) && is_at_least(most, x).value_or(false) &&
      is_at_least(x, -most).value_or(false)) {
    return x;
  }
  return applied(concat(from, "_to_", to), {x}, {Primitive::cast, from, to});
}

Size real_step(Primitive primitive, DType lane, const Size& a, const Size& b) {
  return applied(concat(lane, "_primitive_", static_cast<int>(primitive)), {a, b},
                 {primitive, lane});
}

Size integer_step(Primitive primitive, const Size& a, const Size& b) {
  const auto is_natural = [&] {
    return is_at_least(a, 0).value_or(false) && is_at_least(b, 1).value_or(false);
  };
  switch (a.is_constant() && b.is_constant() ? Primitive::literal : primitive) {
    case Primitive::neg: return 0 - a;
    case Primitive::abs: return max(a, 0 - a);
    case Primitive::add: return a + b;
    case Primitive::sub: return a - b;
    case Primitive::mul: return a * b;
    case Primitive::min: return min(a, b);
    case Primitive::max: return max(a, b);
    case Primitive::less: return a < b ? 1 : 0;
    case Primitive::less_equal: return a <= b ? 1 : 0;
    case Primitive::equal: return a == b ? 1 : 0;
    case Primitive::div:
    case Primitive::rem:
      if (is_natural()) return primitive == Primitive::div ? a / b : a % b;
      break;
    default: break;
  }
  return applied(concat("primitive_", static_cast<int>(primitive)), {a, b},
                 {primitive, DType::i64});
}

class SizeFormula {
 public:
  explicit SizeFormula(std::span<const KnownElement> inputs) : inputs_(inputs) {}

  /// The term as a `wanted`. Throws NotKnown if only a run can tell it.
  Size value(const Term& term, DType wanted) {
    const DType own = term.dtype.value_or(wanted);
    // A formula is a tree only as it is walked, and may then be exponentially large.
    if (!is_size_list({own, Shape()}) || !is_exact(term.primitive) || --steps_left_ < 0) {
      throw NotKnown("a formula is not one on sizes");
    }
    return cast_size(own_value(term, own), own, wanted);
  }

 private:
  Size own_value(const Term& term, DType own) {
    const auto& [a, b, c] = term.arguments;
    switch (term.primitive) {
      case Primitive::literal: {
        const auto* integer = std::get_if<std::int64_t>(&term.value);
        if (integer != nullptr) return converted(*integer, DType::i64, own);
        return converted(bits_of(std::get<double>(term.value), DType::f64), DType::f64, own);
      }
      case Primitive::load:
        if (const KnownElement& input = inputs_[term.input]) return *input;
        throw NotKnown("an element is not known");
      case Primitive::cast: return value(*a, own);
      case Primitive::where: return value(value(*a, DType::boolean) == 0 ? *c : *b, own);
      default: break;
    }
    const bool compares = is_comparison(term.primitive);
    const DType lane = compares ? common_lane(*a, *b).value_or(DType::f64) : compute_type(own);
    const Size first = value(*a, lane);
    const Size second = arity(term.primitive) > 1 ? value(*b, lane) : 0;
    const Size result = is_real(lane) ? real_step(term.primitive, lane, first, second)
                                      : integer_step(term.primitive, first, second);
    return cast_size(result, compares ? DType::i64 : lane, own);
  }

  std::span<const KnownElement> inputs_;
  int steps_left_ = 256;
};

}  // namespace

std::int64_t FormulaStep::operator()(std::span<const std::int64_t> arguments) const {
  if (primitive == Primitive::cast) return converted(arguments[0], lane, result);
  if (!is_real(lane)) return evaluate(primitive, arguments[0], arguments[1]);
  // With a double's more than twice as many digits, rounding again to f32 gives the f32 result.
  const double real =
      evaluate(primitive, std::bit_cast<double>(arguments[0]), std::bit_cast<double>(arguments[1]));
  return is_comparison(primitive) ? static_cast<std::int64_t>(real) : bits_of(real, lane);
}

KnownElement evaluate_on_sizes(const Traced& formula, std::span<const KnownElement> inputs) try {
  return SizeFormula(inputs).value(formula.term(), formula.term().dtype.value_or(DType::i64));
} catch (const Error&) {
  // This includes an overflow, which a kernel would wrap.
  return std::nullopt;
}

}  // namespace tenon::detail
