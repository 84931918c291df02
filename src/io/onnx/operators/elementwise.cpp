/// The ONNX operators that map onto formulas. The rarer ones get no descriptor of their own.

#include <tenon/io/onnx.hpp>

#include "io/onnx/operators/formula.hpp"
#include "io/onnx/operators/integers.hpp"
#include "ops/elementwise/formula.hpp"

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

/// The sum of the inputs. Half types are added as f32, so that no partial sum is rounded to them.
AnyValue wide_sum(NodeImport& node) {
  const DType dtype = node.input(0).dtype();
  const auto term = [&](int i) {
    const AnyValue x = node.input(i);
    require(x.dtype() == dtype, "its inputs must have one type, got ", dtype, " and ", x.dtype());
    return is_float(dtype) ? widened(x) : x;
  };
  AnyValue total = term(0);
  for (int i = 1; i < node.input_count(); ++i) total = node.apply(Add{}, {total, term(i)});
  return total;
}

Values add_all(NodeImport& node) {
  if (node.input_count() <= 2) return chain<Add>(node);
  return {cast(wide_sum(node), node.input(0).dtype())};
}

Values mean(NodeImport& node) {
  return {cast(wide_sum(node) / node.input_count(), node.input(0).dtype())};
}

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

/// As plain functions, all the bodies share one copy of `of_one`.
template <class Body>
Mapping unary(std::string_view name, Body /*body*/) {
  return {name, [](NodeImport& node) { return of_one<Traced (*)(X)>(node, Body{}); }};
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
    // This is an integer power. From a count of 64 on it wraps to 0, and both shifts give 0.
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

/// Extends `f`, which need only be right from 0 up, to the odd function with f(-x) = -f(x).
template <class F>
Traced odd(X x, const F& f) {
  const Traced y = f(math::where(x < 0, -x, x));
  return math::where(x < 0, -y, y);
}

/// Above this, sqrt(x * x + 1) and sqrt(x * x - 1) both equal x, and the square may overflow.
constexpr double large = 1e9;

/// exp(x) / 2, computed so that it stays finite where only exp(x) would overflow.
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
  // Models ask this in order to catch an overflow of their own type. Half values stay in f32
  // between nodes, so the test is whether they would round to an infinity.
  const DType dtype = node.input(0).dtype();
  const double least = dtype == DType::f16 ? 65520 : dtype == DType::bf16 ? 0x1.ffp127 : HUGE_VAL;
  const auto test = [&](X x) {
    return (x >= least && Traced(above)) || (x <= -least && Traced(below));
  };
  return emit_formula(node, DType::boolean, test, node.input(0));
}

Values is_nan(NodeImport& node) {
  return emit_formula(node, DType::boolean, [](X x) { return detail::is_nan(x); }, node.input(0));
}

Values with_alpha(NodeImport& node, Traced (*body)(X, double)) {
  const double alpha = node.get("alpha", 1.0);
  return of_one(node, [&](X x) { return body(x, alpha); });
}

Values celu(NodeImport& node) {
  return with_alpha(node, [](X x, double alpha) {
    return math::where(x < 0, alpha * math::expm1(x / alpha), x);
  });
}

Values swish(NodeImport& node) {
  return with_alpha(node, [](X x, double alpha) { return x * Sigmoid{}(alpha * x); });
}

Values thresholded_relu(NodeImport& node) {
  return with_alpha(node, [](X x, double alpha) { return math::where(x > alpha, x, 0); });
}

}  // namespace

std::vector<Mapping> arithmetic() {
  std::vector<Mapping> mappings = all_direct<Add, Sub, Mul, Div, Neg, Abs, Sign, Reciprocal, Floor,
                                             Ceil, Round, Sqrt, Exp, Log, Sin, Cos, Erf>();
  mappings.insert(mappings.end(),
                  {{"Sum", add_all},
                   {"Min", chain<Min>},
                   {"Max", chain<Max>},
                   {"Mean", mean},
                   {"Mod", modulo},
                   {"Range", convert_range},
                   {"Pow", convert_pow},
                   unary("Tan", [](X x) { return math::sin(x) / math::cos(x); }),
                   unary("Asin", [](X x) { return math::atan(x / math::sqrt((1 - x) * (1 + x))); }),
                   unary("Acos", [](X x) { return 2 * math::atan(math::sqrt((1 - x) / (1 + x))); }),
                   unary("Log1p", [](X x) { return math::log1p(x); }),
                   unary("Expm1", [](X x) { return math::expm1(x); }),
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
                   {"Shrink", convert_shrink},
                   {"ThresholdedRelu", thresholded_relu},
                   unary("Softsign", [](X x) { return x / (1 + math::abs(x)); }),
                   unary("Mish", [](X x) { return x * math::tanh(Softplus{}(x)); })});
  return mappings;
}

}  // namespace tenon::detail::onnx
