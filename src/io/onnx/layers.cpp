/// The ONNX operators that combine elements: products, reductions and normalisations.

#include <tenon/io/onnx.hpp>

#include "io/onnx/node.hpp"
#include "io/onnx/quantisation.hpp"
#include "op/attributes.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;
using Values = NodeImport::Values;

template <class D>
Values reduce(NodeImport& node) {
  if (node.get("noop_with_empty_axes", false)) {
    const AnyValue axes = node.optional_input(1);
    if (axes && !axes.shape().is_static()) {
      throw Unsupported("noop_with_empty_axes needs to know the number of axes");
    }
    if (!axes || axes.shape().element_count() == 0) {
      node.ignore("keepdims");
      return node.emit(Identity{}, node.inputs(1));
    }
  }
  return node.emit(D{}, node.inputs(1), {attribute_or_input("axes", 1), {"keep_dims", "keepdims"}});
}

template <class... Ds>
std::vector<Mapping> reductions() {
  return {{Ds::sig.name, reduce<Ds>}...};
}

Values batch_norm(NodeImport& node) {
  node.support_only("spatial", true);
  node.support_only("training_mode", false);
  // Before opset 14, asking for the statistics is what selects training.
  if (node.opset() < 14 && node.output_count() > 1) throw Unsupported("training is not supported");
  Values inputs = node.inputs(5);
  const std::optional<DType> dtype = node.input(0).type().dtype;
  for (AnyValue& input : inputs) {
    if (input && dtype && input.type().dtype != dtype) {
      input = node.apply(Op(Cast{}).with_types({*dtype}), {input});
    }
  }
  return node.emit(BatchNorm{}, inputs, {{"epsilon"}, {"momentum"}});
}

Values dropout(NodeImport& node) {
  node.ignore("seed");
  Dropout op;
  if (const AnyValue ratio = node.optional_input(1)) {
    // Only training needs it, so one that is computed may go unread.
    const Tensor* value = constant_of(ratio);
    if (value != nullptr && value->size() == 1) op.ratio = value->to_vector<float>()[0];
  }
  if (const AnyValue training = node.optional_input(2)) {
    const Tensor* flag = constant_of(training);
    if (flag == nullptr || flag->to_vector<bool>() != std::vector{false}) {
      throw Unsupported("training mode is not supported");
    }
  }
  Values outputs = node.emit(op, node.inputs(1), {{"ratio"}});
  // The mask was not boolean then.
  if (node.opset() < 10) outputs.pop_back();
  return outputs;
}

template <class D>
Values softmax(NodeImport& node) {
  const bool is_old = node.opset() < 13;
  return node.emit(D{.axis = is_old ? 1 : -1, .flatten = is_old}, node.inputs(1), {{"axis"}});
}

Values matmul(NodeImport& node) { return node.emit(MatMul{}, node.inputs(2)); }

Values gemm(NodeImport& node) {
  return node.emit(Gemm{}, node.inputs(3),
                   {{"alpha"}, {"beta"}, {"transpose_a", "transA"}, {"transpose_b", "transB"}});
}

}  // namespace

Op convolution_of(NodeImport& node) {
  return windowed<Conv>(node).with("groups", node.get<std::int64_t>("group", 1));
}

std::vector<Mapping> reduction() {
  return reductions<ReduceSum, ReduceMean, ReduceProd, ReduceMin, ReduceMax>();
}

std::vector<Mapping> normalisation() {
  return {{"BatchNormalization", batch_norm, 7},
          {"Dropout", dropout, 7},
          {"Softmax", softmax<Softmax>},
          {"LogSoftmax", softmax<LogSoftmax>}};
}

std::vector<Mapping> linear() {
  return {{"MatMul", matmul}, direct<Einsum>(12), {"Gemm", gemm}, direct<Det>(11)};
}

}  // namespace tenon::detail::onnx
