/// The ONNX operators that hold, convert or reshape elements.

#include <tenon/io/onnx.hpp>

#include "io/onnx/node.hpp"
#include "io/onnx/operators/quantisation.hpp"
#include "io/onnx/tensor.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;
using Values = NodeImport::Values;
using Integers = std::vector<std::int64_t>;

Values constant(NodeImport& node) {
  const auto list = [](const auto& values) { return Tensor::of({std::ssize(values)}, values); };
  Tensor value = node.get("value", Tensor());
  if (node.find("value_int")) value = Tensor::scalar(node.get<std::int64_t>("value_int", 0));
  if (node.find("value_ints")) value = list(node.get<Integers>("value_ints", {}));
  if (node.find("value_float")) value = Tensor::full(DType::f32, {}, node.get("value_float", 0.0));
  if (node.find("value_floats")) {
    value = list(node.get<std::vector<double>>("value_floats", {})).cast(DType::f32);
  }
  return node.emit(Constant{value}, {});
}

Values cast(NodeImport& node) {
  return cast_to(node, dtype_from_code(node.get<std::int64_t>("to", 0)));
}

Values cast_like(NodeImport& node) { return cast_to(node, node.input(1).dtype()); }

Values reshape(NodeImport& node) {
  const Reshape op{.copy_zeros = !node.get("allowzero", false)};
  return node.emit(op, node.inputs(1), {attribute_or_input("shape", 1)});
}

Values branch(NodeImport& node) {
  Values inputs = node.captured();
  inputs.insert(inputs.begin(), node.input(0));
  return node.emit(If{}, inputs, {{"then_branch"}, {"else_branch"}});
}

template <class D>
Values with_axes(NodeImport& node) {
  return node.emit(D{}, node.inputs(1), {attribute_or_input("axes", 1)});
}

Values constant_of_shape(NodeImport& node) {
  const Tensor value = node.get("value", Tensor::scalar(0.0F)).reshaped({});
  return node.emit(Expand{}, {node.graph().constant(value)}, {{"shape", "", 0}});
}

Values size(NodeImport& node) {
  return node.emit(ReduceProd{.keep_dims = false}, {node.apply(ShapeOf{}, node.inputs(1))});
}

}  // namespace

std::vector<Mapping> structural() {
  return {direct<Identity>(),      direct<Transpose>(),
          {"Constant", constant},  {"Cast", cast, 6},
          {"CastLike", cast_like}, {"Reshape", reshape},
          {"If", branch},          {"Unsqueeze", with_axes<Unsqueeze>}};
}

std::vector<Mapping> shaping() {
  const auto expand = [](NodeImport& node) {
    return node.emit(Expand{}, node.inputs(1), {{"shape", "", 1}});
  };
  return {direct<Flatten>(),
          {"Shape", [](NodeImport& node) { return convert_directly(ShapeOf{}, node); }},
          {"Size", size},
          {"ConstantOfShape", constant_of_shape},
          {"Expand", expand},
          {"Squeeze", with_axes<Squeeze>}};
}

}  // namespace tenon::detail::onnx
