/// The ONNX operators that map onto formulas.

#include <tenon/io/onnx.hpp>

#include "io/onnx/node.hpp"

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

}  // namespace

std::vector<Mapping> arithmetic() {
  std::vector<Mapping> mappings = all_direct<Add, Sub, Mul, Div, Pow, Neg, Abs, Sign, Reciprocal,
                                             Floor, Ceil, Round, Sqrt, Exp, Log, Sin, Cos, Erf>();
  mappings.insert(mappings.end(),
                  {{"Sum", chain<Add>}, {"Min", chain<Min>}, {"Max", chain<Max>}, {"Mean", mean}});
  return mappings;
}

std::vector<Mapping> logic() {
  return all_direct<Equal, Less, LessOrEqual, Greater, GreaterOrEqual, Not, And, Or, Xor, Where>();
}

std::vector<Mapping> activation() {
  std::vector<Mapping> mappings =
      all_direct<Relu, LeakyRelu, Elu, Sigmoid, HardSigmoid, HardSwish, Tanh, Softplus, Gelu>();
  mappings.insert(mappings.end(), {direct<PRelu>(7), direct<Selu>(6), {"Clip", clip}});
  return mappings;
}

}  // namespace tenon::detail::onnx
