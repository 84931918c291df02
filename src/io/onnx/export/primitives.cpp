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

class PrimitiveWriter {
 public:
  explicit PrimitiveWriter(GraphWriter& out) : out_(out) {}

  std::string as(const Typed& value, DType dtype) {
    return value.dtype == dtype ? value.name : out_.cast(value.name, dtype);
  }

  /// Truth values stay boolean until something needs them in a lane.
  Typed write(const Instruction& step, const std::vector<Typed>& earlier) {
    using enum Primitive;
    const DType lane = step.lane;
    if (step.primitive == literal) {
      std::uint64_t bits = step.bits;
      return {out_.model().constant(Tensor::borrow(lane, {}, &bits).clone()), lane};
    }
    if (step.primitive == cast) return {as(earlier[step.arguments[0]], step.through), step.through};
    Names x;
    for (int i = 0; i < arity(step.primitive); ++i) {
      x.push_back(as(earlier[step.arguments[i]],
                     step.primitive == where && i == 0 ? DType::boolean : lane));
    }
    if (is_integer(lane) && step.primitive >= floor && step.primitive <= erf) {
      if (step.primitive <= round) return {x[0], lane};
      return {out_.cast(apply(step.primitive, {out_.cast(x[0], DType::f64)}, DType::f64), lane),
              lane};
    }
    return {apply(step.primitive, x, lane), is_comparison(step.primitive) ? DType::boolean : lane};
  }

 private:
  std::string apply(Primitive primitive, const Names& x, DType lane) {
    const auto number = [&](double value) {
      return out_.model().constant(Tensor::full(lane, {}, value));
    };
    // These two keep their precision near 0.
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
    if (primitive == Primitive::rem) return out_.add("Mod", x, {{"fmod", std::int64_t{1}}});
    if (primitive == Primitive::neg && lane == DType::u64)
      return out_.add("Sub", {number(0), x[0]});
    return out_.add(counterparts[static_cast<int>(primitive) - first_named], x);
  }

  GraphWriter& out_;
};

/// ONNX converts compact types only in Cast, and has no arithmetic on complex ones.
DType computable(DType dtype) {
  if (is_complex(dtype)) throw Unsupported("ONNX cannot compute with complex numbers");
  return is_compact(dtype) ? compute_type(dtype) : dtype;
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

  PrimitiveWriter writer(node.out);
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
  std::string y = writer.as(values[call.formula.results[0]], dtype);
  // They still broadcast.
  for (const std::string& input : unread)
    y = node.out.add("Expand", {y, node.out.add("Shape", {input})});
  return {y};
}

}  // namespace tenon::detail::onnx
