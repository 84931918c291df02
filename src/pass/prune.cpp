/// Dead code elimination. A node stays only if an output or an effect depends on it:
///
///     %a = Exp(%x)
///     %b = Neg(%x)    =>   %b = Neg(%x)
///     return %b            return %b

#include <algorithm>
#include <ranges>

#include <tenon/graph/rebuild.hpp>
#include <tenon/pass/passes.hpp>

#include "graph/replay.hpp"
#include "graph/subgraphs.hpp"
#include "pass/nested.hpp"

namespace tenon {
namespace {

/// Whether a node must stay although nothing reads it. Inputs and variables are part of the
/// graph's interface.
bool is_root(const Node& node) {
  return node.has_effects() || node.op.is<Input>() || node.op.is<Variable>();
}

std::vector<bool> live_nodes(const Graph& graph) {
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
  return live;
}

bool are_all(const std::vector<bool>& live) {
  return std::find(live.begin(), live.end(), false) == live.end();
}

/// Entering a subgraph takes a copy of it, which this mostly spares.
bool has_dead_nodes_in_subgraphs(const Graph& graph) {
  const auto has_dead_nodes = [](const auto& held) {
    return !are_all(live_nodes(*held.second)) || has_dead_nodes_in_subgraphs(*held.second);
  };
  return detail::any_node(graph, [&](NodeId id) {
    return detail::is_control_flow(graph[id].op) &&
           std::ranges::any_of(detail::subgraphs(graph[id].op), has_dead_nodes);
  });
}

}  // namespace

Graph passes::Prune::operator()(Graph graph) const {
  if (has_dead_nodes_in_subgraphs(graph))
    graph = detail::transform_untyped_subgraphs(std::move(graph), *this);
  const std::vector<bool> live = live_nodes(graph);
  if (are_all(live)) return graph;

  return rebuild(graph, [&](Graph& target, NodeId id, const std::vector<AnyValue>& inputs) {
    return live[id] ? target.values(target.copy_node(graph[id], inputs)) : std::vector<AnyValue>();
  });
}

}  // namespace tenon
