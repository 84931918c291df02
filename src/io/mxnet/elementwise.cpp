/// The MXNet operators that map onto formulas.

#include <tenon/io/mxnet.hpp>

#include "io/mxnet/node.hpp"

namespace tenon::detail::mxnet {
namespace {

using namespace ops;

/// MXNet's comparisons give 0 or 1 in the type of their operands.
template <class D, bool Negated = false>
AnyValue combine(NodeImport& node, AnyValue a, AnyValue b) {
  AnyValue result = node.apply(D{}, {a, b});
  if constexpr (Negated) result = node.apply(Not{}, {result});
  return node.cast(result, a.dtype());
}

template <class D, bool Negated = false>
Values binary(NodeImport& node) {
  return {combine<D, Negated>(node, node.input(0), node.input(1))};
}

/// The input and the scalar, which takes the input's type. Integers become f64 only if the node
/// says that its scalar is not one.
std::pair<AnyValue, AnyValue> input_and_scalar(NodeImport& node) {
  AnyValue x = node.input(0);
  if (!node.flag("is_int", true) && !is_float(x.dtype())) x = node.cast(x, DType::f64);
  return {x, node.graph().constant(Tensor::full(x.dtype(), {}, node.required<double>("scalar")))};
}

template <class D, bool Negated = false>
Values with_scalar(NodeImport& node) {
  const auto [x, scalar] = input_and_scalar(node);
  return {combine<D, Negated>(node, x, scalar)};
}

template <class D>
Values scalar_with(NodeImport& node) {
  const auto [x, scalar] = input_and_scalar(node);
  return {combine<D>(node, scalar, x)};
}

Values sum_of(NodeImport& node, const Values& terms) {
  if (!node.has_open_sizes()) return node.emit(Sum{}, terms);
  AnyValue total = terms[0];
  for (std::size_t i = 1; i < terms.size(); ++i) total = node.apply(Add{}, {total, terms[i]});
  return {total};
}

Values elemwise_add(NodeImport& node) { return sum_of(node, node.inputs(2)); }
Values add_n(NodeImport& node) { return sum_of(node, node.variadic_inputs()); }
Values square(NodeImport& node) { return node.emit(Mul{}, {node.input(0), node.input(0)}); }

Values rsqrt(NodeImport& node) {
  return node.emit(Reciprocal{}, {node.apply(Sqrt{}, node.inputs(1))});
}

Values where(NodeImport& node) {
  const AnyValue condition = node.cast(node.input(0), DType::boolean);
  // A vector chooses rows, so the axes are aligned at the front.
  const auto flipped = [&](AnyValue x) { return node.apply(Transpose{}, {x}); };
  return {flipped(
      node.apply(Where{}, {flipped(condition), flipped(node.input(1)), flipped(node.input(2))}))};
}

Values softsign(NodeImport& node) {
  return {node.input(0) / (node.apply(Abs{}, node.inputs(1)) + 1)};
}

Values activate(NodeImport& node) {
  const std::string_view kind =
      node.choice("act_type", {"relu", "sigmoid", "tanh", "softrelu", "softsign"});
  if (kind == "relu") return direct<Relu>(node);
  if (kind == "sigmoid") return direct<Sigmoid>(node);
  if (kind == "tanh") return direct<Tanh>(node);
  return kind == "softrelu" ? direct<Softplus>(node) : softsign(node);
}

Values leaky_relu(NodeImport& node) {
  const std::string_view kind =
      node.choice("act_type", {"leaky", "prelu", "rrelu", "elu", "selu", "gelu"});
  const float slope = node.real("slope", 0.25F);
  const float mean_slope =
      (node.real("lower_bound", 0.125F) + node.real("upper_bound", 0.334F)) / 2;
  if (kind == "prelu") {
    const Shape& slopes = node.input(1).shape();
    const bool broadcasts = slopes.has_rank() && (slopes.rank() != 1 || slopes[0].is(1));
    return broadcasts ? direct<PRelu>(node) : direct<ChannelPRelu>(node);
  }
  if (kind == "selu") return direct<Selu>(node);
  if (kind == "gelu") return direct<Gelu>(node);
  if (kind == "elu") return node.emit(Elu{slope}, node.inputs(1));
  return node.emit(LeakyRelu{kind == "leaky" ? slope : mean_slope}, node.inputs(1));
}

Values clip(NodeImport& node) {
  return node.emit(Clip{node.required<double>("a_min"), node.required<double>("a_max")},
                   node.inputs(1));
}

Values hard_sigmoid(NodeImport& node) {
  return node.emit(HardSigmoid{node.real("alpha", 0.2F), node.real("beta", 0.5F)}, node.inputs(1));
}

/// The losses of regressions pass their predictions on.
template <class D>
Values regression(NodeImport& node) {
  node.ignore({"grad_scale"});
  return direct<D>(node);
}

}  // namespace

std::vector<Mapping> arithmetic() {
  return {{"elemwise_add", elemwise_add},
          {"add_n", add_n},
          {"elemwise_sub", direct<Sub>},
          {"elemwise_mul", direct<Mul>},
          {"elemwise_div", direct<Div>},
          {"_power", direct<Pow>},
          {"_maximum", direct<Max>},
          {"_minimum", direct<Min>},
          {"broadcast_add", direct<Add>},
          {"broadcast_sub", direct<Sub>},
          {"broadcast_mul", direct<Mul>},
          {"broadcast_div", direct<Div>},
          {"broadcast_power", direct<Pow>},
          {"broadcast_maximum", direct<Max>},
          {"broadcast_minimum", direct<Min>},
          {"_plus_scalar", with_scalar<Add>},
          {"_minus_scalar", with_scalar<Sub>},
          {"_mul_scalar", with_scalar<Mul>},
          {"_div_scalar", with_scalar<Div>},
          {"_power_scalar", with_scalar<Pow>},
          {"_maximum_scalar", with_scalar<Max>},
          {"_minimum_scalar", with_scalar<Min>},
          {"_rminus_scalar", scalar_with<Sub>},
          {"_rdiv_scalar", scalar_with<Div>},
          {"_rpower_scalar", scalar_with<Pow>},
          {"negative", direct<Neg>},
          {"abs", direct<Abs>},
          {"sign", direct<Sign>},
          {"reciprocal", direct<Reciprocal>},
          {"floor", direct<Floor>},
          {"ceil", direct<Ceil>},
          {"square", square},
          {"sqrt", direct<Sqrt>},
          {"rsqrt", rsqrt},
          {"exp", direct<Exp>},
          {"log", direct<Log>},
          {"sin", direct<Sin>},
          {"cos", direct<Cos>},
          {"erf", direct<Erf>}};
}

std::vector<Mapping> logic() {
  return {{"broadcast_equal", binary<Equal>},
          {"broadcast_not_equal", binary<Equal, true>},
          {"broadcast_greater", binary<Greater>},
          {"broadcast_greater_equal", binary<GreaterOrEqual>},
          {"broadcast_lesser", binary<Less>},
          {"broadcast_lesser_equal", binary<LessOrEqual>},
          {"_equal", binary<Equal>},
          {"_not_equal", binary<Equal, true>},
          {"_greater", binary<Greater>},
          {"_greater_equal", binary<GreaterOrEqual>},
          {"_lesser", binary<Less>},
          {"_lesser_equal", binary<LessOrEqual>},
          {"_equal_scalar", with_scalar<Equal>},
          {"_not_equal_scalar", with_scalar<Equal, true>},
          {"_greater_scalar", with_scalar<Greater>},
          {"_greater_equal_scalar", with_scalar<GreaterOrEqual>},
          {"_lesser_scalar", with_scalar<Less>},
          {"_lesser_equal_scalar", with_scalar<LessOrEqual>},
          {"where", where}};
}

std::vector<Mapping> activation() {
  return {{"Activation", activate},
          {"LeakyReLU", leaky_relu, {"data", "gamma"}},
          {"relu", direct<Relu>},
          {"sigmoid", direct<Sigmoid>},
          {"tanh", direct<Tanh>},
          {"softsign", softsign},
          {"hard_sigmoid", hard_sigmoid},
          {"clip", clip},
          {"LinearRegressionOutput", regression<Identity>, {"data", "label"}},
          {"MAERegressionOutput", regression<Identity>, {"data", "label"}},
          {"LogisticRegressionOutput", regression<Sigmoid>, {"data", "label"}}};
}

}  // namespace tenon::detail::mxnet
