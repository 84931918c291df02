/// The ONNX operators on signals: running totals, transforms, windows and filters.

#include <tenon/io/onnx.hpp>

#include "io/onnx/node.hpp"
#include "io/onnx/tensor.hpp"
#include "ops/elementwise/formula.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;
using Values = NodeImport::Values;

template <class D>
Values running(NodeImport& node) {
  return node.emit(D{}, node.inputs(1), {{"axis", "", 1}, {"exclusive"}, {"reverse"}});
}

Values dft(NodeImport& node) {
  return node.emit(DFT{.axis = node.opset() < 20 ? 1 : -2}, node.inputs(1),
                   {attribute_or_input("axis", 2), {"length", "", 1}, {"inverse"}, {"onesided"}});
}

Values stft(NodeImport& node) {
  return node.emit(STFT{}, {node.input(0), node.optional_input(2)},
                   {{"step", "", 1}, {"length", "", 3}, {"onesided"}});
}

Values as_output_type(NodeImport& node, const AnyValue& value) {
  const DType dtype = dtype_from_code(node.get<std::int64_t>("output_datatype", 1));
  return node.emit(Op(Cast{}).with_types({dtype}), {value});
}

Values window(NodeImport& node, const decltype(CosineWindow::coefficients)& coefficients) {
  const AnyValue one = node.graph().constant(Tensor::scalar(1.0));
  const AnyValue ones = node.apply(Op(Expand{}).deferring("shape"), {one, node.input(0)});
  const CosineWindow op{coefficients, node.get("periodic", true)};
  return as_output_type(node, node.apply(op, {ones}));
}

Values hann(NodeImport& node) { return window(node, {0.5, 0.5}); }
Values blackman(NodeImport& node) { return window(node, {0.42, 0.5, 0.08}); }

Values hamming(NodeImport& node) {
  if (node.opset() < 29) return window(node, {25.0 / 46, 21.0 / 46});
  return window(node, {node.get("alpha", 0.54), node.get("beta", 0.46)});
}

Values mel_weight_matrix(NodeImport& node) {
  Values edges{node.optional_input(3), node.optional_input(4)};
  for (AnyValue& edge : edges) {
    if (edge) edge = detail::cast(node.apply(Reshape{}, {edge}), DType::f64);
  }
  // It is read once the weights are there.
  node.ignore("output_datatype");
  const Values weights = node.emit(MelWeightMatrix{}, edges,
                                   {{"bands", "", 0}, {"length", "", 1}, {"sample_rate", "", 2}});
  return as_output_type(node, weights[0]);
}

}  // namespace

std::vector<Mapping> cumulative() {
  return {{"CumSum", running<CumSum>, 11}, {"CumProd", running<CumProd>, 26}};
}

std::vector<Mapping> signals() {
  return {{"DFT", dft, 17},
          {"STFT", stft, 17},
          {"HannWindow", hann, 17},
          {"HammingWindow", hamming, 17},
          {"BlackmanWindow", blackman, 17},
          {"MelWeightMatrix", mel_weight_matrix, 17}};
}

}  // namespace tenon::detail::onnx
