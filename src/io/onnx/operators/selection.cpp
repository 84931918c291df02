/// The ONNX operators that choose elements by their values.

#include <tenon/io/onnx.hpp>

#include "io/onnx/node.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;
using Values = NodeImport::Values;

Values top_k(NodeImport& node) {
  // Unsorted results may come in any order.
  node.ignore("sorted");
  return node.emit(TopK{}, node.inputs(1), {attribute_or_input("k", 1), {"axis"}, {"largest"}});
}

/// Without an axis, these operators work on all elements as one vector.
AnyValue flat_unless_axis(NodeImport& node) {
  return node.find("axis") ? node.input(0) : node.apply(Reshape{{-1}}, {node.input(0)});
}

Values compress(NodeImport& node) {
  return node.emit(Compress{}, {flat_unless_axis(node), node.optional_input(1)}, {{"axis"}});
}

Values unique(NodeImport& node) {
  return node.emit(Unique{}, {flat_unless_axis(node)}, {{"axis"}, {"sorted"}});
}

Values suppression(NodeImport& node) {
  return node.emit(NonMaxSuppression{}, node.inputs(2),
                   {{"limit", "", 2},
                    {"max_overlap", "", 3},
                    {"score_threshold", "", 4},
                    {"centred", "center_point_box"}});
}

}  // namespace

std::vector<Mapping> selection() {
  return {direct<NonZero>(),
          {"TopK", top_k},
          {"Compress", compress},
          {"Unique", unique},
          {"NonMaxSuppression", suppression}};
}

}  // namespace tenon::detail::onnx
