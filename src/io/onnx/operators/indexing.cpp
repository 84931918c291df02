/// The ONNX operators that read or write at positions in a tensor.

#include <tenon/io/onnx.hpp>

#include "io/onnx/node.hpp"
#include "ops/elementwise/formula.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;
using Values = NodeImport::Values;

/// Tenon takes the indices last.
Values scatter(const Op& op, NodeImport& node, std::initializer_list<Source> sources) {
  return node.emit(op, {node.input(0), node.optional_input(2), node.optional_input(1)}, sources);
}

Values scatter_elements(NodeImport& node) {
  return scatter(ScatterElements{}, node, {{"axis"}, {"reduction"}});
}

Values scatter_nd(NodeImport& node) { return scatter(ScatterND{}, node, {{"reduction"}}); }

Values one_hot(NodeImport& node) {
  const OneHot op{.wraps = node.opset() >= 11};
  const AnyValue depth = node.optional_input(1);
  Values ports{node.optional_input(2), node.input(0)};
  if (!depth || is_integer(depth.dtype()))
    return node.emit(op, ports, {{"depth", "", 1}, {"axis"}});
  ports.push_back(detail::cast(depth, DType::i64));
  return node.emit(Op(op).with("axis", node.get("axis", op.axis)).deferring("depth"), ports);
}

}  // namespace

std::vector<Mapping> indexing() {
  return {direct<GatherElements>(11),
          direct<GatherND>(11),
          {"Scatter", scatter_elements, 9},
          {"ScatterElements", scatter_elements, 11},
          {"ScatterND", scatter_nd, 11},
          direct<TensorScatter>(24),
          {"OneHot", one_hot, 9}};
}

}  // namespace tenon::detail::onnx
