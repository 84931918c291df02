#include "pass/nested.hpp"

#include <algorithm>

#include <tenon/graph/rebuild.hpp>

#include "graph/infer.hpp"
#include "graph/open_sizes.hpp"
#include "graph/replay.hpp"
#include "graph/subgraphs.hpp"
#include "ops/control/control.hpp"

namespace tenon::detail {
namespace {

/// The subgraph with types inferred from its node's inputs, or nothing for a branch that is invalid
/// for them.
std::optional<Graph> typed_for(const Op& op, const Subgraph& nested, const Ports& ports) {
  if (op.is<ops::Tiled>()) return *nested;
  if (const auto* loop = op.as<ops::Loop>()) return specialise_body(*loop, ports);
  return try_specialise(nested, ports);
}

Graph transform_each(
    Graph graph, const std::function<Graph(const Op&, const Subgraph&, const Ports&)>& transform) {
  if (!any_node(graph, [&](NodeId id) { return is_control_flow(graph[id].op); })) return graph;

  return rebuild(graph, [&](Graph& target, NodeId id, const std::vector<AnyValue>& inputs) {
    Node node = graph[id];
    if (is_control_flow(node.op)) {
      node.op = map_subgraphs(node.op, [&](const Subgraph& nested) {
        return within([&] { return to_string(node); },
                      [&] { return transform(node.op, nested, graph.ports(id)); });
      });
    }
    return target.values(target.copy_node(node, inputs));
  });
}

}  // namespace

bool is_control_flow(const Op& op) {
  return !op.is<ops::Fused>() && op.record().compose == nullptr && !subgraphs(op).empty();
}

Graph transform_subgraphs(Graph graph, const std::function<Graph(Graph)>& pass) {
  return transform_subgraphs_of(std::move(graph),
                                [&](const Op&, Graph typed) { return pass(std::move(typed)); });
}

Graph transform_subgraphs_of(Graph graph, const std::function<Graph(const Op&, Graph)>& pass) {
  return transform_each(std::move(graph),
                        [&](const Op& op, const Subgraph& nested, const Ports& ports) {
                          std::optional<Graph> typed = typed_for(op, nested, ports);
                          return typed ? pass(op, *std::move(typed)) : *nested;
                        });
}

Graph transform_untyped_subgraphs(Graph graph, const std::function<Graph(Graph)>& pass) {
  return transform_each(std::move(graph), [&](const Op&, const Subgraph& nested, const Ports&) {
    return pass(*nested);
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
