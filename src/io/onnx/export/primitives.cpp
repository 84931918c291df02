/// Writes a formula as one ONNX node, or a few, for each primitive that it is traced to.

#include "io/onnx/export/node.hpp"
#include "op/map_call.hpp"

namespace tenon::detail::onnx {
namespace {

// clang-format off
/// In the order of Primitive, from `neg` on. Those that ONNX lacks are empty.
constexpr std::string_view counterparts[] = {
    "Neg", "Abs", "Floor", "Ceil", "Round", "Sqrt", "Exp", "", "Log", "", "Sin", "Cos", "Atan",
    "Tanh", "Erf", "Add", "Sub", "Mul", "Div", "", "Pow", "Min", "Max", "BitwiseAnd", "BitwiseOr",
    "BitwiseXor", "Less", "LessOrEqual", "Equal", "Where"};
// clang-format on
constexpr int first_named = static_cast<int>(Primitive::neg);
static_assert(first_named + std::ssize(counterparts) == static_cast<int>(Primitive::where) + 1);

struct Typed {
  std::string name;
  DType dtype;
};

Tensor literal_value(const Instruction& step) {
  std::uint64_t bits = step.bits;
  return Tensor::borrow(step.lane, {}, &bits).clone();
}

/// Writes a formula's instructions, which compute in i64, u64, f32 or f64. Tenon defines each for
/// all values, so guards are added where ONNX leaves a result undefined.
class PrimitiveWriter {
 public:
  /// The instructions in f32 are written in `single`, which may be f16 instead.
  PrimitiveWriter(GraphWriter& out, DType single) : out_(out), single_(single) {}

  std::string as(const Typed& value, DType dtype) {
    if (value.dtype == dtype) return value.name;
    const bool is_real = compute_type(value.dtype) > DType::u64;
    if (!is_real || dtype == DType::boolean || compute_type(dtype) > DType::u64) {
      return out_.cast(value.name, dtype);
    }
    const std::string whole = truncated(value, compute_type(dtype));
    return dtype == DType::i64 ? whole : out_.cast(whole, dtype);
  }

  /// A comparison stays boolean until something needs it as a number.
  Typed write(const Instruction& step, const std::vector<Typed>& earlier) {
    using enum Primitive;
    const DType lane = step.lane == DType::f32 ? single_ : step.lane;
    if (step.primitive == literal) {
      return {out_.model().constant(literal_value(step).cast(lane)), lane};
    }
    const Typed& first = earlier[step.arguments[0]];
    if (step.primitive == cast) return {as(first, step.through), step.through};
    if (is_integer(lane) && step.primitive == pow) {
      return integer_power(first, earlier[step.arguments[1]], lane);
    }
    if (is_integer(lane) && (step.primitive == div || step.primitive == rem)) {
      return {integer_division(step.primitive, as(first, lane), earlier[step.arguments[1]], lane),
              lane};
    }
    Names x;
    for (int i = 0; i < arity(step.primitive); ++i) {
      x.push_back(as(earlier[step.arguments[i]],
                     step.primitive == where && i == 0 ? DType::boolean : lane));
    }
    if (is_integer(lane) && step.primitive >= floor && step.primitive <= erf) {
      if (step.primitive <= round) return {x[0], lane};
      const std::string real = apply(step.primitive, {out_.cast(x[0], DType::f64)}, DType::f64);
      return {as({real, DType::f64}, lane), lane};
    }
    return {apply(step.primitive, x, lane), is_comparison(step.primitive) ? DType::boolean : lane};
  }

 private:
  std::string integer(std::int64_t value) { return out_.model().constant(Tensor::scalar(value)); }

  /// The elements of an integer constant; nothing for a computed value.
  std::optional<std::vector<std::int64_t>> known(const Typed& value) const {
    const Tensor* constant = out_.model().find_constant(value.name);
    return constant == nullptr ? std::nullopt : std::optional(constant->to_vector<std::int64_t>());
  }

  /// The same if it is a scalar, which has no part in the shape of a result.
  std::optional<std::int64_t> known_scalar(const Typed& value) const {
    const Tensor* constant = out_.model().find_constant(value.name);
    if (constant == nullptr || !constant->shape().empty()) return std::nullopt;
    return constant->to_vector<std::int64_t>()[0];
  }

  /// A real as i64 or u64, in the bits of an i64. It saturates, and NaN gives 0.
  std::string truncated(const Typed& value, DType whole) {
    using Limits = std::numeric_limits<std::int64_t>;
    const bool is_signed = whole == DType::i64;
    const DType real = compute_type(value.dtype);
    const std::string x = as(value, real);
    const std::string low = out_.number(real, is_signed ? -0x1p63 : 0);
    const std::string high = out_.number(real, is_signed ? 0x1p63 : 0x1p64);
    const std::string fits =
        out_.add("And", {out_.add("Less", {low, x}), out_.add("Less", {x, high})});
    std::string y = out_.cast(out_.add("Where", {fits, x, out_.number(real, 0)}), whole);
    y = as({y, whole}, DType::i64);
    if (is_signed) {
      y = out_.add("Where", {out_.add("LessOrEqual", {x, low}), integer(Limits::min()), y});
    }
    return out_.add(
        "Where", {out_.add("LessOrEqual", {high, x}), integer(is_signed ? Limits::max() : -1), y});
  }

  /// A divisor of 0 stops ONNX Runtime, and so may one of -1. Both are replaced by 1, which gives
  /// the right remainder, and the quotient is then multiplied by them.
  std::string integer_division(Primitive primitive, const std::string& a, const Typed& divisor,
                               DType lane) {
    const std::string b = as(divisor, lane);
    const auto is_unsafe = [](std::int64_t value) { return value == 0 || value == -1; };
    if (const auto values = known(divisor); values && std::ranges::none_of(*values, is_unsafe)) {
      return apply(primitive, {a, b}, lane);
    }
    const std::string one = out_.number(lane, 1);
    std::string unsafe = out_.add("Equal", {b, out_.number(lane, 0)});
    if (lane == DType::i64) unsafe = out_.add("Or", {unsafe, out_.add("Equal", {b, integer(-1)})});
    const std::string y =
        apply(primitive, {a, apply(Primitive::where, {unsafe, one, b}, lane)}, lane);
    if (primitive == Primitive::rem) return y;
    return out_.add("Mul", {y, apply(Primitive::where, {unsafe, b, one}, lane)});
  }

  /// ONNX's Pow takes no unsigned base, and ONNX Runtime computes it in doubles. So this squares
  /// and multiplies, once for each bit of the exponent. The bits of the result are those of an i64.
  Typed integer_power(const Typed& base, const Typed& exponent, DType lane) {
    if (lane == DType::u64 && known_scalar(base) == 2) {
      const std::string count = as(exponent, lane);
      const std::string bit = out_.cast(out_.add("Less", {count, out_.number(lane, 64)}), lane);
      const std::string shift = out_.add("Min", {count, out_.number(lane, 63)});
      return {out_.add("BitShift", {bit, shift}, {{"direction", std::string("LEFT")}}), lane};
    }
    const std::string x = as(base, DType::i64);
    const std::optional<std::int64_t> fixed = known_scalar(exponent);
    const std::string y =
        fixed && *fixed > 0 ? fixed_power(x, *fixed) : any_power(x, exponent, lane);
    return {as({y, DType::i64}, lane), lane};
  }

  std::string fixed_power(const std::string& x, std::int64_t exponent) {
    if (exponent == 1) return x;
    const std::string root = fixed_power(x, exponent / 2);
    const std::string square = out_.add("Mul", {root, root});
    return exponent % 2 == 0 ? square : out_.add("Mul", {square, x});
  }

  std::string any_power(const std::string& x, const Typed& exponent, DType lane) {
    const std::string bits = as(exponent, DType::i64);
    const std::string zero = integer(0);
    const std::string one = integer(1);
    std::string y = one;
    for (int bit = bit_width(exponent.dtype) - 1; bit >= 0; --bit) {
      const std::string mask = integer(static_cast<std::int64_t>(std::uint64_t{1} << bit));
      const std::string is_clear = out_.add("Equal", {out_.add("BitwiseAnd", {bits, mask}), zero});
      y = out_.add("Mul", {out_.add("Mul", {y, y}), out_.add("Where", {is_clear, one, x})});
    }
    if (lane == DType::u64) return y;
    // A negative power of anything but 1 and -1 is a fraction, which truncates to 0.
    const std::string survives = out_.add("Or", {out_.add("LessOrEqual", {zero, bits}),
                                                 out_.add("Equal", {out_.add("Abs", {x}), one})});
    return out_.add("Where", {survives, y, zero});
  }

  std::string apply(Primitive primitive, const Names& x, DType lane) {
    const auto number = [&](double value) { return out_.number(lane, value); };
    // ONNX lacks expm1 and log1p. These forms of them keep their precision near 0.
    if (primitive == Primitive::expm1) {
      const std::string half = out_.add("Tanh", {out_.add("Mul", {x[0], number(0.5)})});
      return out_.add("Mul", {half, out_.add("Add", {out_.add("Exp", x), number(1)})});
    }
    if (primitive == Primitive::log1p) {
      const std::string sum = out_.add("Add", {x[0], number(1)});
      const std::string kept = out_.add("Sub", {sum, number(1)});
      const std::string lost = out_.add("Div", {out_.add("Sub", {x[0], kept}), sum});
      const std::string is_small = out_.add("Less", {out_.add("Abs", x), number(0.5)});
      return out_.add("Add",
                      {out_.add("Log", {sum}), out_.add("Where", {is_small, lost, number(0)})});
    }
    if (primitive == Primitive::rem) return out_.add("Mod", x, {{"fmod", flag(true)}});
    // For u64, ONNX has no Neg and ONNX Runtime no Where.
    if (lane == DType::u64 && primitive == Primitive::neg)
      return out_.add("Sub", {number(0), x[0]});
    if (lane == DType::u64 && primitive == Primitive::where) {
      const Names choices{x[0], out_.cast(x[1], DType::i64), out_.cast(x[2], DType::i64)};
      return out_.cast(out_.add("Where", choices), lane);
    }
    return out_.add(counterparts[static_cast<int>(primitive) - first_named], x);
  }

  GraphWriter& out_;
  DType single_;
};

/// ONNX converts compact types only in Cast, and has no arithmetic on complex ones.
DType computable(DType dtype) {
  if (is_complex(dtype)) throw Unsupported("ONNX cannot compute with complex numbers");
  return is_compact(dtype) ? compute_type(dtype) : dtype;
}

/// Whether the formula is one ONNX operator on f16. It then needs no casts, so an engine stays free
/// to keep the result in f32 for the next node, as Tenon and ONNX Runtime do.
bool is_one_step_in_f16(const NodeExport& node, std::span<const Instruction> code) {
  using enum Primitive;
  for (int i = 0; i < node.ports.input_count(); ++i) {
    if (node.dtype(i) != DType::f16 && node.dtype(i) != DType::boolean) return false;
  }
  int steps = 0;
  for (const Instruction& step : code) {
    if (step.lane != DType::f32 || step.primitive == expm1 || step.primitive == log1p) return false;
    if (step.primitive == literal) {
      const Tensor value = literal_value(step);
      if (value.cast(DType::f16).cast(DType::f32) != value) return false;
    }
    steps += arity(step.primitive) > 0 ? 1 : 0;
  }
  return steps == 1 && node.ports.output_type(0).dtype == DType::f16;
}

}  // namespace

Names write_formula_parts(const NodeExport& node) {
  std::vector<Operand> operands;
  std::vector<Traced> loads;
  for (int i = 0; i < node.ports.input_count(); ++i) {
    const DType own = computable(node.ports.input_type(i).element());
    operands.push_back({{.buffer = i}, own, {}, {}});
    loads.push_back(Traced::input(i, own));
  }
  const DType dtype = node.ports.output_type(0).element();
  const DType stored = computable(dtype);
  const Op& op = node.node.op;
  const MapCall call =
      map_call(op.record().trace(op.descriptor(), loads.data()), operands, {{}, stored, {}, {}});

  PrimitiveWriter writer(node.out,
                         is_one_step_in_f16(node, call.formula.code) ? DType::f16 : DType::f32);
  std::vector<Typed> values;
  Names unread = node.inputs;
  for (const Instruction& step : call.formula.code) {
    if (step.primitive != Primitive::load) {
      values.push_back(writer.write(step, values));
      continue;
    }
    const int input = call.inputs[step.arguments[0]].address.buffer;
    values.push_back({node.inputs[input], node.ports.input_type(input).element()});
    std::erase(unread, node.inputs[input]);
  }
  // An input that the formula does not read still has its part in the shape of the result.
  Typed y = values[call.formula.results[0]];
  for (int i = 0; i < node.ports.input_count(); ++i) {
    if (std::ranges::count(unread, node.inputs[i]) == 0) continue;
    const std::string input = writer.as({node.inputs[i], node.dtype(i)}, computable(node.dtype(i)));
    const DType lane = compute_type(y.dtype);
    y = {node.out.add("Expand", {writer.as(y, lane), node.out.add("Shape", {input})}), lane};
  }
  return {writer.as(y, dtype)};
}

}  // namespace tenon::detail::onnx
