#pragma once

#include <functional>

#include <tenon/graph/graph.hpp>

namespace tenon::detail {

/// Runs `pass` on each subgraph, which first learns the types that its node gives it. The body of a
/// Fused node is one kernel, not a graph to be worked on, so it is left alone, as is what a
/// composition holds.
Graph transform_subgraphs(Graph graph, const std::function<Graph(Graph)>& pass);
/// The same for a pass that takes no notice of types, which are slow to learn.
Graph transform_untyped_subgraphs(Graph graph, const std::function<Graph(Graph)>& pass);

/// Whether `op` holds subgraphs that passes should enter.
bool is_control_flow(const Op& op);

/// Whether every size and attribute is known, within the subgraphs that can run too.
bool can_be_planned(const Graph& graph, NodeId id);
bool can_be_planned(const Graph& graph);

}  // namespace tenon::detail
