#pragma once

/// How passes enter the subgraphs of If, Loop and Tiled nodes.

#include <functional>

#include <tenon/graph/graph.hpp>

namespace tenon::detail {

/// Runs `pass` on each subgraph of control flow, after inferring its types from its node's inputs.
/// Its result is kept only if it has changed the nodes or their types.
Graph transform_subgraphs(Graph graph, const std::function<Graph(Graph)>& pass);
/// The same for a pass that must know which operator holds the subgraph. Its result is always kept,
/// so it may be an analysis.
Graph transform_subgraphs_of(Graph graph, const std::function<Graph(const Op&, Graph)>& pass);
/// `transform_subgraphs` without that inference, which is slow, for a pass that ignores types.
Graph transform_untyped_subgraphs(Graph graph, const std::function<Graph(Graph)>& pass);

/// Whether `op` holds subgraphs that passes should enter. The body of a Fused node is a single
/// kernel, and that of a composite operator such as Scan waits for its expansion.
bool is_control_flow(const Op& op);

/// Whether every size and attribute is a constant. That includes subgraphs, but for a branch that
/// is invalid for its inputs, and so can never be taken.
bool has_fixed_sizes(const Graph& graph);

}  // namespace tenon::detail
