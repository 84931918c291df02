/// The ONNX operators that move elements in fixed patterns.

#include <tenon/io/onnx.hpp>

#include "io/onnx/node.hpp"
#include "io/onnx/tensor.hpp"
#include "op/attributes.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;
using Values = NodeImport::Values;

Values split(NodeImport& node) {
  const auto count = node.get<std::int64_t>("num_outputs", node.output_count());
  require(count == node.output_count(), "num_outputs is ", count, ", but it has ",
          node.output_count(), " outputs");
  return node.emit(Split{.count = node.output_count()}, node.inputs(1),
                   {{"axis"}, {"sizes", "split", 1}});
}

Values slice(NodeImport& node) {
  return node.emit(Slice{}, node.inputs(1),
                   {attribute_or_input("starts", 1),
                    attribute_or_input("ends", 2),
                    attribute_or_input("axes", 3),
                    {"steps", "", 4}});
}

Values pad(NodeImport& node) {
  const AnyValue x = node.input(0);
  AnyValue value = node.optional_input(2);
  if (value) value = node.apply(Reshape{}, {value});
  if (node.find("value")) {
    value = node.graph().constant(Tensor::full(x.dtype(), {}, node.get("value", 0.0)));
  }
  return node.emit(Pad{}, {x, value}, {attribute_or_input("pads", 1), {"axes", "", 3}, {"mode"}});
}

Values tile(NodeImport& node) {
  return node.emit(ops::Tile{}, node.inputs(1), {{"repeats", "", 1}});
}

Values eye_like(NodeImport& node) {
  const AnyValue like = node.input(0);
  const DType dtype =
      node.find("dtype") ? dtype_from_code(node.get<std::int64_t>("dtype", 0)) : like.dtype();
  const AnyValue diagonal = node.graph().constant(Tensor::scalar(node.get<std::int64_t>("k", 0)));
  const AnyValue one = node.graph().constant(Tensor::full(dtype, {}, 1));
  const AnyValue ones =
      node.apply(Op(Expand{}).deferring("shape"), {one, node.apply(ShapeOf{}, {like})});
  return node.emit(Trilu{.upper = false}, {node.apply(Trilu{}, {ones, diagonal}), diagonal});
}

template <class D>
Values blocks(NodeImport& node) {
  const auto mode = node.get<std::string>("mode", "DCR");
  require(mode == "DCR" || mode == "CRD", "mode cannot be ", in_quotes(mode));
  const D op{.order = mode == "DCR" ? BlockOrder::depth_last : BlockOrder::depth_first};
  return node.emit(op, node.inputs(1), {{"block", "blocksize"}});
}

Values center_crop_pad(NodeImport& node) {
  return node.emit(CenterCropPad{}, node.inputs(1), {{"sizes", "", 1}, {"axes"}});
}

Values col2im(NodeImport& node) {
  return node.emit(Col2Im{}, node.inputs(1),
                   {{"sizes", "", 1}, {"kernel", "", 2}, {"strides"}, {"dilations"}, {"pads"}});
}

}  // namespace

std::vector<Mapping> movement() {
  return {
      direct<Concat>(4), direct<Gather>(), {"Split", split, 2}, {"Slice", slice}, {"Pad", pad, 2}};
}

std::vector<Mapping> rearrangement() {
  return {{"Tile", tile, 6},
          direct<Trilu>(14),
          {"EyeLike", eye_like, 9},
          {"DepthToSpace", blocks<DepthToSpace>},
          {"SpaceToDepth", blocks<SpaceToDepth>},
          {"CenterCropPad", center_crop_pad, 18},
          direct<ReverseSequence>(10),
          {"Col2Im", col2im, 18}};
}

}  // namespace tenon::detail::onnx
