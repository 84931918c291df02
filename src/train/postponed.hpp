#pragma once

/// Differentiation needs sizes, as numbers or as expressions. Until `compile` has made those, a
/// single `Gradient` node stands for the backward graph, and folding expands it then. If a rule
/// needs a number for a size that is open, the node stays whole, and is expanded for each size that
/// it meets.

#include <tenon/train/gradient.hpp>

namespace tenon::detail {

/// True if the marked nodes are *settled*: all their shapes and attributes are known.
bool is_settled(const Graph& graph, const std::vector<bool>& nodes);

/// Settles a graph as far as inference and folding can. A composition stays whole if it has its own
/// `gradient` or `in_training`, which its parts would lose.
Graph settled(Graph graph);

/// The same for a subgraph of a node of `outer`. With open sizes, folding has been through it.
Graph settled_part(Graph part, const Graph& outer);

/// Adds the `Gradient` node, and returns its outputs.
std::vector<AnyValue> postponed_gradients(const std::vector<AnyValue>& ys,
                                          const std::vector<AnyValue>& xs,
                                          const std::vector<AnyValue>& heads);

}  // namespace tenon::detail
