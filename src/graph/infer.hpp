#pragma once

#include <tenon/graph/graph.hpp>

namespace tenon::detail {

/// The types around `node`, whose inputs are in `graph`.
Inference ports_of(const Graph& graph, const Node& node);

/// Those types, refined by every rule of the node's operator. An error names the node.
Inference infer_node(const Node& node, Inference types, const Registry& registry);

/// Applies all rules, forwards and backwards, until none has anything to add.
void infer_graph(Graph& graph);

/// A composition's parts as a graph of their own, with an input for each that `ports` has.
/// Nothing if it needs to know more of the shapes first.
std::optional<Graph> expand(const Op& op, const Ports& ports, const Registry& registry);

/// A copy of a node's subgraph, inferred from the types of the node's last inputs.
Graph specialise(const Subgraph& subgraph, const Ports& ports);

/// Nothing if the subgraph does not suit those types. A branch need not, if it is never taken.
std::optional<Graph> try_specialise(const Subgraph& subgraph, const Ports& ports);

}  // namespace tenon::detail
