/// The operators of `com.microsoft` on 8-bit tensors. Most are a float operator between
/// dequantisers and a quantiser, which fuse into one pass. test/agreement/onnx_quantised.py
/// compares them with ONNX Runtime.

#include "io/onnx/operators/quantisation.hpp"

#include <tenon/io/onnx.hpp>

#include "ops/elementwise/formula.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;
using Values = NodeImport::Values;

/// Input `i`, which is followed by its scale and its zero point.
AnyValue real_input(NodeImport& node, int i) {
  return node.apply(Dequantise{}, {node.input(i), node.input(i + 1), node.optional_input(i + 2)});
}

/// Input `i` is the result's scale, and is followed by its zero point. Without one, the result has
/// the type of input `like`.
Values quantised_result(NodeImport& node, const AnyValue& y, int i, int like = 0) {
  AnyValue zero_point = node.optional_input(i + 1);
  if (!zero_point) zero_point = node.graph().constant(Tensor(node.input(like).dtype(), {}));
  return node.emit(Quantise{}, {y, node.input(i), zero_point});
}

Values quantised_unary(NodeImport& node, const Op& op) {
  return quantised_result(node, node.apply(op, {real_input(node, 0)}), 3);
}

template <class D>
Values quantised_binary(NodeImport& node) {
  return quantised_result(node, node.apply(D{}, {real_input(node, 0), real_input(node, 3)}), 6);
}

Values quantised_sigmoid(NodeImport& node) { return quantised_unary(node, Sigmoid{}); }

Values quantised_leaky_relu(NodeImport& node) {
  return quantised_unary(node, Op(LeakyRelu{}).with("alpha", node.get("alpha", 0.01)));
}

Values quantised_softmax(NodeImport& node) {
  const bool is_old = node.get<std::int64_t>("opset", 13) < 13;
  const auto axis = node.get<std::int64_t>("axis", is_old ? 1 : -1);
  return quantised_unary(node, Softmax{.axis = axis, .flatten = is_old});
}

Values quantised_average_pool(NodeImport& node) {
  const std::string channels = node.get("channels_last", false) ? "last" : "first";
  return quantised_unary(node, average_pool_of(node).with("channels", channels));
}

Values quantised_global_pool(NodeImport& node) {
  if (!node.get("channels_last", false)) return quantised_unary(node, GlobalAveragePool{});
  const AnyValue x = node.apply(SwapAxes{1, -1}, {real_input(node, 0)});
  const AnyValue y = node.apply(SwapAxes{1, -1}, {node.apply(GlobalAveragePool{}, {x})});
  return quantised_result(node, y, 3);
}

Values quantised_concat(NodeImport& node) {
  require(node.find("axis").has_value(), "it needs an axis");
  const Concat op{node.get<std::int64_t>("axis", 0)};
  Values parts;
  for (int i = 2; i < node.input_count(); i += 3)
    parts.push_back(node.apply(Quantise{}, {real_input(node, i), node.input(0), node.input(1)}));
  return node.emit(op, parts);
}

Values quantised_where(NodeImport& node) {
  const AnyValue y = node.apply(Where{}, {node.input(0), real_input(node, 1), real_input(node, 4)});
  return quantised_result(node, y, 7, 1);
}

Values quantised_gemm(NodeImport& node) {
  const auto matrix = [&](int i, std::string_view flag) {
    return node.get(flag, false) ? node.apply(Transpose{{1, 0}}, {node.input(i)}) : node.input(i);
  };
  const AnyValue sums = node.apply(
      MatMulInteger{},
      {matrix(0, "transA"), matrix(3, "transB"), node.optional_input(2), node.optional_input(5)});
  const double alpha = node.get("alpha", 1.0);
  const AnyValue a_scale = alpha == 1 ? node.input(1) : node.input(1) * alpha;
  const AnyValue bias = node.optional_input(6);
  if (const AnyValue y_scale = node.optional_input(7))
    return node.emit(Requantise{}, {sums, a_scale, node.input(4), y_scale, node.input(8), bias});
  return {
      scaled_sums(node, bias ? node.apply(Add{}, {sums, bias}) : sums, a_scale, node.input(4), {})};
}

Values integer_product_to_float(NodeImport& node) {
  const AnyValue sums =
      node.apply(MatMulInteger{},
                 {node.input(0), node.input(1), node.optional_input(4), node.optional_input(5)});
  const AnyValue bias = node.optional_input(6);
  const AnyValue y = scaled_sums(node, sums, widened(node.input(2)), widened(node.input(3)),
                                 bias ? widened(bias) : bias);
  return {cast(y, node.input(2).dtype())};
}

Values dynamic_product(NodeImport& node) {
  Graph& g = node.graph();
  const Values a =
      g.values(g.add_node(QuantiseDynamically{}, {node.input(0)}, node.part_name("quantised")));
  const AnyValue sums =
      node.apply(MatMulInteger{}, {a[0], node.input(1), a[2], node.optional_input(3)});
  return {scaled_sums(node, sums, a[1], node.input(2), node.optional_input(4))};
}

}  // namespace

AnyValue scaled_sums(NodeImport& node, const AnyValue& sums, const AnyValue& a_scale,
                     const AnyValue& b_scale, const AnyValue& bias) {
  const AnyValue y =
      node.apply(Mul{}, {cast(sums, a_scale.dtype()), node.apply(Mul{}, {a_scale, b_scale})});
  return bias ? node.apply(Add{}, {y, bias}) : y;
}

std::vector<Mapping> microsoft_quantisation() {
  return {{"com.microsoft.QLinearAdd", quantised_binary<Add>},
          {"com.microsoft.QLinearMul", quantised_binary<Mul>},
          {"com.microsoft.QLinearSigmoid", quantised_sigmoid},
          {"com.microsoft.QLinearLeakyRelu", quantised_leaky_relu},
          {"com.microsoft.QLinearSoftmax", quantised_softmax},
          {"com.microsoft.QLinearAveragePool", quantised_average_pool},
          {"com.microsoft.QLinearGlobalAveragePool", quantised_global_pool},
          {"com.microsoft.QLinearConcat", quantised_concat},
          {"com.microsoft.QLinearWhere", quantised_where},
          {"com.microsoft.QGemm", quantised_gemm},
          {"com.microsoft.MatMulIntegerToFloat", integer_product_to_float},
          {"com.microsoft.DynamicQuantizeMatMul", dynamic_product},
          {"com.microsoft.DynamicQuantizeLSTM", quantised_lstm}};
}

}  // namespace tenon::detail::onnx
