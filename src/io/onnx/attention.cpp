/// ONNX's Attention and RotaryEmbedding.

#include "io/onnx/attention.hpp"

#include <tenon/io/onnx.hpp>

namespace tenon::detail::onnx {

using namespace ops;
using Values = NodeImport::Values;

Values emit_rotary_embedding(NodeImport& node, const Values& ports) {
  // The width of the tables is what decides.
  const auto rotated = node.get<std::int64_t>("rotary_embedding_dim", 0);
  const Shape& table = ports[1].shape();
  require(rotated == 0 || !table.has_rank() || table[-1].admits(rotated / 2),
          "rotary_embedding_dim is ", rotated, ", but the tables are ", table);
  return node.emit(RotaryEmbedding{}, ports, {{"heads", "num_heads"}, {"interleaved"}});
}

namespace {

Values rotary_embedding(NodeImport& node) {
  return emit_rotary_embedding(
      node, {node.input(0), node.input(1), node.input(2), node.optional_input(3)});
}

Values attend(NodeImport& node) {
  // Softmax runs in the type of the inputs, or in f32 if that is wider.
  node.ignore("softmax_precision");
  Attention op{.ahead = node.get<std::int64_t>("right_window_size", -1)};
  if (node.get("is_causal", false)) op.ahead = 0;
  // As first published, the mask came before the cap. The modes count the stages in their order.
  op.cap_mask = node.opset() < 25;
  using enum Attention::Stage;
  const std::array stages{product, op.cap_mask ? masked : capped, op.cap_mask ? capped : masked,
                          weights};
  const auto mode = node.get<std::int64_t>("qk_matmul_output_mode", 0);
  require(mode >= 0 && mode < std::ssize(stages), "qk_matmul_output_mode cannot be ", mode);
  op.scores = stages.at(mode);

  Values ports = node.inputs(7);
  if (const AnyValue mask = node.optional_input(3);
      mask && mask.dtype() != DType::boolean && !is_float(mask.dtype())) {
    ports[3] = node.apply(Op(Cast{}).with_types({DType::f32}), {mask});
  }
  if (const AnyValue lengths = node.optional_input(6); lengths && !node.optional_input(4)) {
    // The queries are those of the last keys that are not padding.
    ports.push_back(node.apply(Sub{}, {lengths, node.apply(ShapeOf{-2, -1}, {node.input(0)})}));
  }
  return node.emit(op, ports,
                   {{"heads", "q_num_heads"},
                    {"key_heads", "kv_num_heads"},
                    {"scale"},
                    {"behind", "left_window_size"},
                    {"cap", "softcap"}});
}

}  // namespace

std::vector<Mapping> attention() {
  return {{"Attention", attend, 23}, {"RotaryEmbedding", rotary_embedding, 23}};
}

}  // namespace tenon::detail::onnx
