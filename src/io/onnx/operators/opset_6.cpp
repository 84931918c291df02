/// The forms that operators had up to opset 6, before ONNX took on NumPy's broadcasting and dropped
/// the attribute `is_test`.

#include <tenon/io/onnx.hpp>

#include "io/onnx/operators/normalisation.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;
using Values = NodeImport::Values;

/// The conversion that later opsets get, from one of their families.
Values as_in_later_opsets(NodeImport& node, const std::vector<Mapping>& family,
                          std::string_view name) {
  return std::ranges::find(family, name, &Mapping::name)->convert(node);
}

/// `op` on both inputs, where the axes of the second are those of the first from `axis` on.
Values aligned_from(std::int64_t axis, const Op& op, NodeImport& node) {
  require(axis <= max_rank, "there is no axis ", axis);
  const AnyValue a = node.input(0);
  const AnyValue b = node.input(1);
  if (a.shape().has_rank() && b.shape().has_rank()) {
    const int end = a.shape().rank() - static_cast<int>(axis);
    if (end <= b.shape().rank()) return node.emit(op, {a, b});
    return node.emit(op, {a, node.apply(Unsqueeze{iota(end).slice(b.shape().rank(), end)}, {b})});
  }
  // Broadcasting aligns the last axes, so with all axes reversed it aligns the first ones.
  const auto reversed = [&](const AnyValue& x) { return node.apply(Transpose{}, {x}); };
  const AnyValue moved = node.apply(Unsqueeze{iota(static_cast<int>(axis))}, {b});
  return {reversed(node.emit(op, {reversed(a), reversed(moved)})[0])};
}

template <class D>
Values broadcasting(NodeImport& node) {
  const bool broadcasts = node.get("broadcast", false);
  // Without an axis, the last axes are aligned, as they are now.
  const auto axis = node.get<std::int64_t>("axis", -1);
  return broadcasts && axis >= 0 ? aligned_from(axis, D{}, node) : node.emit(D{}, node.inputs(2));
}

/// A slope with fewer axes than x starts at the channels.
Values prelu_by_channel(NodeImport& node) { return aligned_from(1, PRelu{}, node); }

Values broadcasting_gemm(NodeImport& node) {
  node.ignore("broadcast");
  return as_in_later_opsets(node, linear(), "Gemm");
}

/// The outputs that the node asks for say the same as `is_test`.
Values tested_batch_norm(NodeImport& node) {
  node.ignore("is_test");
  return as_in_later_opsets(node, normalisation(), "BatchNormalization");
}

Values tested_dropout(NodeImport& node) {
  if (node.get("is_test", false)) return as_in_later_opsets(node, normalisation(), "Dropout");
  const AnyValue ratio = node.graph().constant(Tensor::scalar(node.get("ratio", 0.5)));
  return {dropped_at_random(node, ratio)[0]};
}

/// Up to opset 5, this attribute told Caffe2 which inputs it could overwrite.
template <Values (*Convert)(NodeImport&)>
Values consuming(NodeImport& node) {
  node.ignore("consumed_inputs");
  return Convert(node);
}

}  // namespace

std::vector<Mapping> opset_6() {
  return {{"opset6.Add", consuming<broadcasting<Add>>},
          {"opset6.Sub", consuming<broadcasting<Sub>>},
          {"opset6.Mul", consuming<broadcasting<Mul>>},
          {"opset6.Div", consuming<broadcasting<Div>>},
          {"opset6.Pow", broadcasting<Pow>},
          {"opset6.And", broadcasting<And>},
          {"opset6.Or", broadcasting<Or>},
          {"opset6.Xor", broadcasting<Xor>},
          {"opset6.Equal", broadcasting<Equal>},
          {"opset6.Less", broadcasting<Less>},
          {"opset6.Greater", broadcasting<Greater>},
          {"opset6.PRelu", consuming<prelu_by_channel>},
          {"opset6.Gemm", broadcasting_gemm},
          {"opset6.BatchNormalization", consuming<tested_batch_norm>},
          {"opset6.Dropout", consuming<tested_dropout>}};
}

}  // namespace tenon::detail::onnx
