#pragma once

/// Inference of element types and shapes, for one node and for a whole graph.

#include <tenon/graph/graph.hpp>

namespace tenon::detail {

class SizeTable;

/// The types of the inputs and outputs of `node`, whose inputs are in `graph`.
Inference ports_of(const Graph& graph, const Node& node);

/// Those types, refined by every rule of the operator.
Inference infer_types(const Op& op, Inference types, const Registry& registry);
/// The same, where an error names the node.
Inference infer_node(const Node& node, Inference types, const Registry& registry);

/// The same for a node whose inputs are in `graph`, which may tell of its deferred attributes too.
Inference infer_node(const Graph& graph, const Node& node);

/// Applies all rules, forwards and backwards, until none has anything to add. The graph remembers
/// that until it changes, so a second call costs nothing.
void infer_graph(Graph& graph);

/// Expands a composite operator into a graph of simpler ones, with an input for each in `ports`.
/// Returns nothing if the expansion needs a size or a rank that is not known yet. With a table,
/// it can give a symbol to each size inside it that depends on data.
std::optional<Graph> expand(const Op& op, const Ports& ports, const Registry& registry,
                            const std::shared_ptr<SizeTable>& sizes = nullptr);

/// A node's subgraph, with types inferred from those that the node passes in. The subgraph's inputs
/// are the node's last ones. If there is nothing to learn it is the same object, and else a copy.
Subgraph specialise(const Subgraph& subgraph, const Ports& ports);

/// The same, but returns null if the subgraph is invalid for those types. That is no error in a
/// branch that is never taken.
Subgraph try_specialise(const Subgraph& subgraph, const Ports& ports);

}  // namespace tenon::detail
