/// Dead code elimination. A node stays only if an output or an effect depends on it:
///
///     %a = Exp(%x)
///     %b = Neg(%x)    =>   %b = Neg(%x)
///     return %b            return %b

#include <algorithm>
#include <ranges>

#include <tenon/graph/rebuild.hpp>
#include <tenon/pass/passes.hpp>

#include "pass/nested.hpp"

namespace tenon {
namespace {

/// Whether a node must stay although nothing reads it. Inputs and variables are part of the
/// graph's interface.
bool is_root(const Node& node) {
  return node.has_effects() || node.op.is<Input>() || node.op.is<Variable>();
}

}  // namespace

Graph passes::Prune::operator()(Graph graph) const {
  graph = detail::transform_untyped_subgraphs(std::move(graph), *this);
  std::vector<bool> live(graph.size());
  for (const Graph::Output& output : graph.outputs()) live[output.entry.node] = true;
  const std::vector<NodeId> order = graph.order();
  for (const NodeId id : std::views::reverse(order)) {
    const Node& node = graph[id];
    if (!live[id] && !is_root(node)) continue;
    live[id] = true;
    for (const Entry input : node.inputs) {
      if (input) live[input.node] = true;
    }
    for (const NodeId earlier : node.after) live[earlier] = true;
  }
  if (std::find(live.begin(), live.end(), false) == live.end()) return graph;

  return rebuild(graph, [&](Graph& target, NodeId id, const std::vector<AnyValue>& inputs) {
    return live[id] ? target.values(target.copy_node(graph[id], inputs)) : std::vector<AnyValue>();
  });
}

}  // namespace tenon
