/// The ONNX operators that map onto formulas. The rarer ones get no descriptor of their own.

#include <tenon/io/onnx.hpp>

#include "io/onnx/formula.hpp"
#include "ops/formula.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;
using Values = NodeImport::Values;

/// Joins any number of inputs with a binary operator.
template <class D>
Values chain(NodeImport& node) {
  AnyValue result = node.input(0);
  for (int i = 1; i < node.input_count(); ++i) result = node.apply(D{}, {result, node.input(i)});
  return {result};
}

Values mean(NodeImport& node) { return {chain<Add>(node)[0] / node.input_count()}; }

Values clip(NodeImport& node) {
  if (node.opset() < 11) {
    constexpr double limit = std::numeric_limits<float>::max();
    return convert_directly(Clip{-limit, limit}, node);
  }
  AnyValue x = node.input(0);
  if (const AnyValue low = node.optional_input(1)) x = node.apply(Max{}, {x, low});
  if (const AnyValue high = node.optional_input(2)) x = node.apply(Min{}, {x, high});
  return {x};
}

Values range(NodeImport& node) {
  // It would only add precision, and these are computed in f64.
  node.ignore("stash_type");
  return node.emit(Op(Range{}).with_types({node.input(0).dtype()}), {},
                   {{"start", "", 0}, {"limit", "", 1}, {"step", "", 2}});
}

using X = const Traced&;

template <class Body>
Values of_one(NodeImport& node, const Body& body) {
  return emit_formula(node, node.input(0).dtype(), body, node.input(0));
}

template <class Body>
Values of_two(NodeImport& node, const Body& body) {
  const AnyValue a = node.input(0);
  const AnyValue b = node.input(1);
  require(a.dtype() == b.dtype(), "its inputs must have one type, got ", a.dtype(), " and ",
          b.dtype());
  return emit_formula(node, a.dtype(), body, a, b);
}

template <class Body>
Mapping unary(std::string_view name, Body /*body*/) {
  return {name, [](NodeImport& node) { return of_one(node, Body{}); }};
}

template <Primitive P>
Values bitwise(NodeImport& node) {
  require(is_integer(node.input(0).dtype()), "it takes integers, got ", node.input(0).dtype());
  return of_two(node, [](X a, X b) { return Traced::record(P, a, b); });
}

Values shift(NodeImport& node) {
  const auto direction = node.get<std::string>("direction", "");
  require(direction == "LEFT" || direction == "RIGHT", "direction must be LEFT or RIGHT");
  const DType dtype = node.input(0).dtype();
  if (dtype < DType::u8 || dtype > DType::u64)
    throw Unsupported(concat("shifts of ", dtype, " are not supported"));
  return of_two(node, [&](X x, X count) {
    const Traced factor = math::pow(2, count.cast(DType::u64));
    return direction == "LEFT" ? x * factor : x / factor;
  });
}

Values modulo(NodeImport& node) {
  const bool follows_dividend = node.get("fmod", false);
  return of_two(node, [&](X a, X b) {
    const Traced rest = math::fmod(a, b);
    return follows_dividend ? rest
                            : math::where(rest != 0 && (rest < 0) != (b < 0), rest + b, rest);
  });
}

/// `f`, which need only be right from 0 up, as an odd function.
template <class F>
Traced odd(X x, const F& f) {
  const Traced y = f(math::where(x < 0, -x, x));
  return math::where(x < 0, -y, y);
}

/// Beyond this, 1 is lost beside a square, which may overflow.
constexpr double large = 1e9;

/// exp(x) / 2, which is finite for a little longer than exp(x) is.
Traced half_exp(X x) { return math::exp(x / 2) / 2 * math::exp(x / 2); }

Traced sinh_of(X x) {
  const Traced grown = math::expm1(x);
  return math::where(x > 40, half_exp(x), (grown + grown / (grown + 1)) / 2);
}

Traced asinh_of(X x) {
  return math::where(x > large, math::log(x) + std::numbers::ln2,
                     math::log1p(x + x * x / (1 + math::sqrt(1 + x * x))));
}

Traced acosh_of(X x) {
  return math::where(x > large, math::log(x) + std::numbers::ln2,
                     math::log1p(x - 1 + math::sqrt(x - 1) * math::sqrt(x + 1)));
}

Values is_inf(NodeImport& node) {
  const bool above = node.get("detect_positive", true);
  const bool below = node.get("detect_negative", true);
  const auto test = [&](X x) {
    return (x == HUGE_VAL && Traced(above)) || (x == -HUGE_VAL && Traced(below));
  };
  return emit_formula(node, DType::boolean, test, node.input(0));
}

Values is_nan(NodeImport& node) {
  return emit_formula(node, DType::boolean, [](X x) { return detail::is_nan(x); }, node.input(0));
}

Values celu(NodeImport& node) {
  const double alpha = node.get("alpha", 1.0);
  return of_one(node, [&](X x) { return math::where(x < 0, alpha * math::expm1(x / alpha), x); });
}

Values swish(NodeImport& node) {
  const double alpha = node.get("alpha", 1.0);
  return of_one(node, [&](X x) { return x * Sigmoid{}(alpha * x); });
}

Values thresholded_relu(NodeImport& node) {
  const double alpha = node.get("alpha", 1.0);
  return of_one(node, [&](X x) { return math::where(x > alpha, x, 0); });
}

Values shrink(NodeImport& node) {
  const double bias = node.get("bias", 0.0);
  const double lambda = node.get("lambd", 0.5);
  const bool is_whole = is_integer(node.input(0).dtype());
  return of_one(node, [&](X given) {
    const Traced x = is_whole ? given.cast(DType::f64) : given;
    return math::where(x < -lambda, x + bias, math::where(x > lambda, x - bias, 0));
  });
}

}  // namespace

std::vector<Mapping> arithmetic() {
  std::vector<Mapping> mappings = all_direct<Add, Sub, Mul, Div, Pow, Neg, Abs, Sign, Reciprocal,
                                             Floor, Ceil, Round, Sqrt, Exp, Log, Sin, Cos, Erf>();
  mappings.insert(mappings.end(),
                  {{"Sum", chain<Add>},
                   {"Min", chain<Min>},
                   {"Max", chain<Max>},
                   {"Mean", mean},
                   {"Mod", modulo},
                   {"Range", range},
                   unary("Tan", [](X x) { return math::sin(x) / math::cos(x); }),
                   unary("Asin", [](X x) { return math::atan(x / math::sqrt((1 - x) * (1 + x))); }),
                   unary("Acos", [](X x) { return 2 * math::atan(math::sqrt((1 - x) / (1 + x))); }),
                   unary("Atan", [](X x) { return math::atan(x); }),
                   unary("Sinh", [](X x) { return odd(x, sinh_of); }),
                   unary("Cosh", [](X x) { return half_exp(x) + half_exp(-x); }),
                   unary("Asinh", [](X x) { return odd(x, asinh_of); }),
                   unary("Acosh", [](X x) { return acosh_of(x); }),
                   unary("Atanh", [](X x) { return (math::log1p(x) - math::log1p(-x)) / 2; })});
  return mappings;
}

std::vector<Mapping> logic() {
  std::vector<Mapping> mappings =
      all_direct<Equal, Less, LessOrEqual, Greater, GreaterOrEqual, Not, And, Or, Xor, Where>();
  mappings.insert(mappings.end(), {{"IsInf", is_inf},
                                   {"IsNaN", is_nan},
                                   {"BitShift", shift},
                                   {"BitwiseAnd", bitwise<Primitive::bit_and>},
                                   {"BitwiseOr", bitwise<Primitive::bit_or>},
                                   {"BitwiseXor", bitwise<Primitive::bit_xor>},
                                   unary("BitwiseNot", [](X x) { return -1 - x; })});
  return mappings;
}

std::vector<Mapping> activation() {
  std::vector<Mapping> mappings =
      all_direct<Relu, LeakyRelu, Elu, Sigmoid, HardSigmoid, HardSwish, Tanh, Softplus, Gelu>();
  mappings.insert(mappings.end(),
                  {direct<PRelu>(7),
                   direct<Selu>(6),
                   {"Clip", clip},
                   {"Celu", celu},
                   {"Swish", swish},
                   {"Shrink", shrink},
                   {"ThresholdedRelu", thresholded_relu},
                   unary("Softsign", [](X x) { return x / (1 + math::abs(x)); }),
                   unary("Mish", [](X x) { return x * math::tanh(Softplus{}(x)); })});
  return mappings;
}

}  // namespace tenon::detail::onnx
