#include "runtime/preparing/packed_weights.hpp"

#include <algorithm>
#include <map>

#include <tenon/graph/rebuild.hpp>
#include <tenon/ops/linear.hpp>

#include "graph/replay.hpp"
#include "op/body.hpp"
#include "op/lowering.hpp"

namespace tenon::detail {
namespace {

/// Whether a constant is transposed by the products that read it. Returns nothing if anything else
/// reads it, if they disagree, or if it is so small that a product might not want it on the right.
std::optional<bool> sole_orientation(const Graph& graph, NodeId id, int uses) {
  constexpr std::int64_t least_side = 64;
  const auto* constant = graph[id].op.as<Constant>();
  if (constant == nullptr || constant->value.dtype() != DType::f32) return std::nullopt;
  const Ints& sides = constant->value.shape();
  if (sides.size() != 2 || std::ranges::min(sides) < least_side) return std::nullopt;

  const std::vector<Graph::Reader> readers = graph.readers({id});
  if (std::ssize(readers) != uses) return std::nullopt;
  std::optional<bool> transposes;
  for (const auto& [reader, input] : readers) {
    const Node& node = graph[reader];
    const auto* product = node.op.as<ops::MatMul>();
    if (product == nullptr || input != 1 || product->transpose_a ||
        transposes == !product->transpose_b || !graph.type(node.inputs[0]).shape.has_rank() ||
        body_of(node.op, graph.registry()) != Body::engine) {
      return std::nullopt;
    }
    transposes = product->transpose_b;
  }
  return transposes;
}

/// By node, the right sides of products, with their rows along the depth.
using WeightMatrices = std::map<NodeId, Operand>;

/// A copy of the graph whose weights have no elements. Those are left to `weights`.
Graph without_weights(const Graph& graph, WeightMatrices& weights) {
  const std::vector<int> uses = use_counts(graph);
  return rebuild(graph, [&](Graph& target, NodeId id, const std::vector<AnyValue>& inputs) {
    const std::optional<bool> transposes =
        graph[id].is_leaf() ? sole_orientation(graph, id, uses[graph.entry_index({id})])
                            : std::nullopt;
    if (!transposes) return target.values(target.copy_node(graph[id], inputs));
    Node hollow = graph[id];
    const Operand matrix = constant_operand(hollow.op.as<Constant>()->value);
    hollow.op = Constant{Tensor::borrow(matrix.dtype, matrix.shape, nullptr)};
    const NodeId copy = target.copy_node(hollow, {});
    weights.emplace(copy, *transposes ? transposed(matrix, Permutation({1, 0})) : matrix);
    return target.values(copy);
  });
}

}  // namespace

Graph with_packed_weights(Graph graph, const CpuShortcuts& shortcuts) {
  WeightMatrices weights;
  graph = without_weights(graph, weights);
  if (weights.empty()) return graph;
  return rebuild(graph, [&](Graph& target, NodeId id, const std::vector<AnyValue>& inputs) {
    Node node = graph[id];
    if (const auto own = weights.find(id); own != weights.end()) {
      const Tensor packed = shortcuts.packed(own->second);
      own->second.address.constant.reset();
      node.op = Constant{packed};
      node.outputs = {packed.type()};
    } else if (node.op.is<ops::MatMul>() && weights.contains(node.inputs[1].node)) {
      node.op = node.op.record().for_packed_weights(weights.at(node.inputs[1].node).shape);
    }
    return target.values(target.copy_node(node, inputs));
  });
}

}  // namespace tenon::detail
