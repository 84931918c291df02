/// ONNX's Attention and RotaryEmbedding.

#include "io/onnx/operators/attention.hpp"

#include <tenon/io/onnx.hpp>

#include "io/onnx/tensor.hpp"
#include "ops/elementwise/formula.hpp"

namespace tenon::detail::onnx {

using namespace ops;
using Values = NodeImport::Values;

std::int64_t rotated_pairs(NodeImport& node) {
  const auto rotated = node.get<std::int64_t>("rotary_embedding_dim", 0);
  require(rotated >= 0 && rotated % 2 == 0, "rotary_embedding_dim cannot be ", rotated);
  return rotated / 2;
}

namespace {

Values rotary_embedding(NodeImport& node) {
  const AnyValue positions = node.optional_input(3);
  if (const std::int64_t pairs = rotated_pairs(node); pairs > 0) {
    // RotaryEmbedding goes by the width of the tables, so that must agree, whenever it is known.
    const Shape table = Shape::of_rank(positions ? 1 : 2) + Shape{pairs};
    require(node.input(1).shape().admits(table), "rotary_embedding_dim is ", 2 * pairs,
            ", but the tables are ", node.input(1).shape());
    node.graph().refine(node.input(1).entry(), {{}, table});
  }
  return node.emit(RotaryEmbedding{}, {node.input(0), node.input(1), node.input(2), positions},
                   {{"heads", "num_heads"}, {"interleaved"}});
}

/// ONNX lets the values have another type than the queries and keys, and the softmax a third.
/// Attention has one, and computes in f32 at least, so this is a type that loses none of the three.
DType attention_type(NodeImport& node) {
  const DType keys = node.input(0).dtype();
  const DType values = node.input(2).dtype();
  const DType softmax = dtype_from_code(node.get<std::int64_t>("softmax_precision", 1));
  if (keys == DType::f64 || values == DType::f64 || softmax == DType::f64) return DType::f64;
  return keys == values ? keys : DType::f32;
}

Values attend(NodeImport& node) {
  Attention op{.ahead = node.get<std::int64_t>("right_window_size", -1)};
  if (node.get("is_causal", false)) op.ahead = 0;
  // To Attention, 0 would mean the default.
  require(node.get("scale", 1.0) != 0, "scale cannot be 0");
  // The cap comes before the mask in every opset. Opsets 23 and 24 were first published with the
  // other order, and with modes 1 and 2 swapped, which ONNX has withdrawn in errata.
  using enum Attention::Stage;
  const std::array stages{product, capped, masked, weights};
  const auto mode = node.get<std::int64_t>("qk_matmul_output_mode", 0);
  require(mode >= 0 && mode < std::ssize(stages), "qk_matmul_output_mode cannot be ", mode);
  op.scores = stages.at(mode);

  const DType dtype = attention_type(node);
  Values ports = node.inputs(7);
  ports.resize(8);
  for (const int i : {0, 1, 2, 4, 5}) {
    if (ports[i] && is_float(ports[i].dtype())) ports[i] = detail::cast(ports[i], dtype);
  }
  if (AnyValue& mask = ports[3]; mask && is_integer(mask.dtype())) {
    mask = detail::cast(mask, compute_type(dtype));
  }
  if (const AnyValue lengths = ports[6]; lengths && !ports[4]) {
    // The queries are those of the last keys that are not padding.
    ports[7] = node.apply(Sub{}, {lengths, node.apply(ShapeOf{-2, -1}, {node.input(0)})});
  }
  const Values y = node.emit(op, ports,
                             {{"heads", "q_num_heads"},
                              {"key_heads", "kv_num_heads"},
                              {"scale"},
                              {"behind", "left_window_size"},
                              {"cap", "softcap"}});
  const auto like = [&](int output, int input) {
    return detail::cast(y[output], node.input(input).dtype());
  };
  return {like(0, 0), like(1, 1), like(2, 2), like(3, 0)};
}

}  // namespace

std::vector<Mapping> attention() {
  return {{"Attention", attend, 23}, {"RotaryEmbedding", rotary_embedding, 23}};
}

}  // namespace tenon::detail::onnx
