/// A prompt needs the logits of its last position alone. A slice is moved back from the output,
/// past every node that treats the positions apart and whose result nothing else needs whole. That
/// spares the product with the vocabulary, and most of the last layer.

#include <algorithm>
#include <map>

#include <tenon/graph/rebuild.hpp>
#include <tenon/ops/movement.hpp>
#include <tenon/ops/normalisation.hpp>
#include <tenon/pass/passes.hpp>

#include "graph/replay.hpp"
#include "op/axes.hpp"
#include "pass/whole.hpp"
#include "runtime/decoding/cache.hpp"

namespace tenon::detail {
namespace {

/// For each input of a node, the axis that becomes `axis` of its result, or -1. Returns nothing if
/// a position of the result depends on other positions.
std::optional<Ints> axes_feeding(const Graph& graph, NodeId id, std::int64_t axis) {
  const Node& node = graph[id];
  if (node.is_leaf() || node.outputs.size() != 1 || graph.is_pinned(id) ||
      node.inputs.size() > max_rank) {
    return std::nullopt;
  }
  // These two stay whole only along their last axis.
  if ((node.op.is<ops::Softmax>() || node.op.is<ops::LayerNorm>()) &&
      stays_whole(node.op, graph.ports(id)) && !is_last_axis(node.outputs[0].shape, axis)) {
    return Ints{axis} + Ints::filled(static_cast<int>(node.inputs.size()) - 1, -1);
  }
  const std::optional<AxisMap> map = axis_map(node.op, graph.ports(id));
  // Such an operator may take the size of the axis from an attribute.
  if (!map || node.op.is<ops::Expand>()) return std::nullopt;
  const std::int64_t label = map->outputs[0][axis];
  if (map->roles[label] != AxisRole::mapped && map->roles[label] != AxisRole::broadcast)
    return std::nullopt;
  Ints axes;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (std::ranges::count(map->inputs[i], label) > 1) return std::nullopt;
    axes.push_back(node.inputs[i] ? map->inputs[i].find(label) : -1);
  }
  return axes;
}

AnyValue last_along(const AnyValue& x, std::int64_t axis) {
  if (axis < 0 || x.shape()[axis].is(1)) return x;
  return x.graph().add(ops::Slice{{-1}, {std::numeric_limits<std::int64_t>::max()}, {axis}}, x);
}

}  // namespace

Graph with_last_position(const Graph& graph) {
  const Entry logits = graph.outputs().at(0).entry;
  const Shape& shape = graph.type(logits).shape;
  if (!shape.has_rank() || shape.rank() < 3) return graph;
  const int axis = shape.rank() - 2;

  // For each value, the axis that each reader so far would slice it along.
  std::map<Entry, std::vector<std::int64_t>> wanted{{logits, {axis}}};
  // The nodes that compute one position, with the axis of each input.
  std::map<NodeId, Ints> narrowed;
  const std::vector<int> uses = use_counts(graph);
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    const auto found = wanted.find({id});
    if (found == wanted.end()) continue;
    const std::vector<std::int64_t>& axes = found->second;
    if (std::ranges::count(axes, axes[0]) != uses[graph.entry_index({id})]) continue;
    const std::optional<Ints> inputs = axes_feeding(graph, id, axes[0]);
    if (!inputs) continue;
    narrowed[id] = *inputs;
    for (int i = 0; i < inputs->size(); ++i) {
      if ((*inputs)[i] >= 0) wanted[graph[id].inputs[i]].push_back((*inputs)[i]);
    }
  }

  Graph target = blank_like(graph);
  const auto last_of = [&](Entry source, const AnyValue& value, std::int64_t along) {
    return narrowed.contains(source.node) ? value : last_along(value, along);
  };
  rebuild_into<AnyValue>(
      target, graph, std::identity{},
      [&](NodeId id, std::vector<AnyValue> inputs) {
        const auto found = narrowed.find(id);
        if (found == narrowed.end()) return target.values(target.copy_node(graph[id], inputs));
        for (int i = 0; i < std::ssize(inputs); ++i) {
          inputs[i] = last_of(graph[id].inputs[i], inputs[i], found->second[i]);
        }
        return target.values(add_like(target, graph[id], inputs, {}));
      },
      [&](const AnyValue& output) { return last_of(logits, output, axis); });
  return target;
}

}  // namespace tenon::detail
