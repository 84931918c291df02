#include "pass/nested.hpp"

#include <algorithm>
#include <map>

#include <tenon/graph/rebuild.hpp>

#include "graph/infer.hpp"
#include "graph/open_sizes.hpp"
#include "graph/replay.hpp"
#include "graph/subgraphs.hpp"
#include "ops/control/control.hpp"

namespace tenon::detail {
namespace {

/// The subgraph with types inferred from its node's inputs, or null for a branch that is invalid
/// for them.
Subgraph typed_for(const Op& op, const Subgraph& nested, const Ports& ports) {
  if (op.is<ops::Tiled>()) return nested;
  if (const auto* loop = op.as<ops::Loop>()) return specialise_body(*loop, ports);
  return try_specialise(nested, ports);
}

/// An analysis that says nothing. A graph drops it when it changes, as it does any other.
struct Unchanged {};

/// The result of a pass on a subgraph, which is the same object if the pass had nothing to do.
Subgraph after_pass(const Subgraph& nested, const std::function<Graph(Graph)>& pass) {
  Graph graph = *nested;
  graph.attach(Unchanged{});
  graph = pass(std::move(graph));
  return graph.has_analysis<Unchanged>() ? nested : std::make_shared<const Graph>(std::move(graph));
}

/// The graph is copied only if `transform` gives another object for some subgraph.
Graph transform_each(
    Graph graph,
    const std::function<Subgraph(const Op&, const Subgraph&, const Ports&)>& transform) {
  std::map<NodeId, Op> changed;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (!is_control_flow(node.op)) continue;
    for (const auto& [attribute, nested] : subgraphs(node.op)) {
      const Subgraph result =
          within([&] { return to_string(node); },
                 [&, &nested = nested] { return transform(node.op, nested, graph.ports(id)); });
      if (result == nested) continue;
      Op& op = changed.try_emplace(id, node.op).first->second;
      op = op.with(attribute, result);
    }
  }
  if (changed.empty()) return graph;

  return rebuild(graph, [&](Graph& target, NodeId id, const std::vector<AnyValue>& inputs) {
    const auto found = changed.find(id);
    if (found == changed.end()) return target.values(target.copy_node(graph[id], inputs));
    Node node = graph[id];
    node.op = found->second;
    return target.values(target.copy_node(node, inputs));
  });
}

}  // namespace

bool is_control_flow(const Op& op) {
  return !op.is<ops::Fused>() && op.record().compose == nullptr && !subgraphs(op).empty();
}

Graph transform_subgraphs(Graph graph, const std::function<Graph(Graph)>& pass) {
  return transform_each(std::move(graph),
                        [&](const Op& op, const Subgraph& nested, const Ports& ports) {
                          const Subgraph typed = typed_for(op, nested, ports);
                          return typed ? after_pass(typed, pass) : nested;
                        });
}

Graph transform_subgraphs_of(Graph graph, const std::function<Graph(const Op&, Graph)>& pass) {
  return transform_each(std::move(graph),
                        [&](const Op& op, const Subgraph& nested, const Ports& ports) {
                          const Subgraph typed = typed_for(op, nested, ports);
                          return typed ? std::make_shared<const Graph>(pass(op, *typed)) : nested;
                        });
}

Graph transform_untyped_subgraphs(Graph graph, const std::function<Graph(Graph)>& pass) {
  return transform_each(std::move(graph), [&](const Op&, const Subgraph& nested, const Ports&) {
    return after_pass(nested, pass);
  });
}

bool has_fixed_sizes(const Graph& graph) {
  return !any_node(graph, [&](NodeId id) {
    const Node& node = graph[id];
    if (node.op.deferred_count() > 0 || has_open_attribute(node.op) ||
        !std::ranges::all_of(node.outputs, &TensorType::is_static)) {
      return true;
    }
    return is_control_flow(node.op) &&
           std::ranges::any_of(subgraphs(node.op), [&](const auto& held) {
             return !has_fixed_sizes(*held.second) &&
                    typed_for(node.op, held.second, graph.ports(id));
           });
  });
}

}  // namespace tenon::detail
