/// The ONNX operators that slide a window over images.

#include <tenon/io/onnx.hpp>

#include "io/onnx/node.hpp"
#include "io/onnx/operators/quantisation.hpp"
#include "op/attributes.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;
using Values = NodeImport::Values;

Ints integers(NodeImport& node, std::string_view attribute) {
  return Ints::from(node.get<std::vector<std::int64_t>>(attribute, {}));
}

/// `D` with the attributes that all windows have.
template <class D>
D windowed(NodeImport& node) {
  D op{.strides = integers(node, "strides"),
       .dilations = integers(node, "dilations"),
       .pads = integers(node, "pads")};
  // An operator without a kernel of its own has weights that imply one.
  [[maybe_unused]] const Ints kernel = integers(node, "kernel_shape");
  if constexpr (requires { op.kernel; }) op.kernel = kernel;
  const auto mode = node.get<std::string>("auto_pad", "NOTSET");
  if (mode == "SAME_UPPER") op.auto_pad = AutoPad::same_upper;
  if (mode == "SAME_LOWER") op.auto_pad = AutoPad::same_lower;
  require(op.auto_pad != AutoPad::none || mode == "VALID" || mode == "NOTSET" || mode.empty(),
          "auto_pad cannot be ", in_quotes(mode));
  require(mode != "VALID" || op.pads == Ints::filled(op.pads.size(), 0),
          "pads cannot be combined with auto_pad");
  // ONNX's text gives VALID one size for both modes, but its own shape inference rounds up, as does
  // ONNX Runtime, so that is the size which the rest of a model expects.
  if constexpr (requires { op.ceil_mode; }) op.ceil_mode = node.get("ceil_mode", false);
  return op;
}

Values conv(NodeImport& node) {
  return node.emit(windowed<Conv>(node), node.inputs(3), {{"groups", "group"}});
}

Values conv_transpose(NodeImport& node) {
  return node.emit(windowed<ConvTranspose>(node), node.inputs(3),
                   {{"groups", "group"}, {"output_padding"}, {"sizes", "output_shape"}});
}

Values max_pool(NodeImport& node) {
  auto positions = windowed<ArgMaxPool>(node);
  positions.column_major = node.get("storage_order", false);
  Values outputs = node.emit(windowed<MaxPool>(node), node.inputs(1));
  if (node.has_output(1)) outputs.push_back(node.apply(positions, node.inputs(1)));
  return outputs;
}

Values average_pool(NodeImport& node) { return node.emit(average_pool_of(node), node.inputs(1)); }

Values lp_pool(NodeImport& node) {
  return node.emit(windowed<LpPool>(node), node.inputs(1), {{"p"}});
}

Values max_unpool(NodeImport& node) {
  return node.emit(MaxUnpool{}, node.inputs(2),
                   {{"kernel", "kernel_shape"}, {"strides"}, {"pads"}, {"shape", "", 2}});
}

}  // namespace

Op convolution_of(NodeImport& node) {
  return Op(windowed<Conv>(node)).with("groups", node.get<std::int64_t>("group", 1));
}

Op average_pool_of(NodeImport& node) {
  return Op(windowed<AveragePool>(node))
      .with("count_padding", node.get("count_include_pad", false));
}

std::vector<Mapping> convolution() { return {{"Conv", conv}, {"ConvTranspose", conv_transpose}}; }

std::vector<Mapping> pooling() {
  return {{"MaxPool", max_pool},        {"AveragePool", average_pool}, {"LpPool", lp_pool, 2},
          {"MaxUnpool", max_unpool, 9}, direct<GlobalMaxPool>(),       direct<GlobalAveragePool>(),
          direct<GlobalLpPool>(2)};
}

}  // namespace tenon::detail::onnx
