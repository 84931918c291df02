#pragma once

/// Differentiation needs sizes, as numbers or as expressions. Until `compile` has made those, a
/// single `Gradient` node stands for the backward graph, and folding expands it then. If a rule
/// needs a number for a size that is open, the node stays whole, and is expanded for each size that
/// it meets.

#include <tenon/train/gradient.hpp>

namespace tenon::detail {

/// True if the marked nodes are *settled*: all their shapes and attributes are known.
bool is_settled(const Graph& graph, const std::vector<bool>& nodes);

/// Infers types if it must, and returns whether the values can be differentiated now. A composition
/// inside `compile` always can: it has expressions for its sizes, which must not get into a
/// postponed node.
bool try_settle(Graph& graph, const std::vector<AnyValue>& values);

/// True if the operator has its own `gradient` or `in_training`, which its parts would lose.
bool has_training_hooks(const Op& op, const Ports& ports);

/// Settles a graph as far as inference and folding can. A composition with those stays whole.
Graph settled(Graph graph);

/// The same for a subgraph of a node of `outer`. With open sizes, folding has been through it.
Graph settled_part(Graph part, const Graph& outer);

/// A subgraph of a node of `outer`, settled for these types of the node's inputs. Throws NotKnown
/// unless they have all their sizes.
Graph settled_for(const Subgraph& part, const std::vector<TensorType>& types, const Graph& outer);

std::vector<TensorType> types_of(const std::vector<AnyValue>& values);

/// Returns a graph whose outputs are the ys and then the xs. Its inputs are added to `arguments`.
Subgraph forward_graph(const std::vector<AnyValue>& ys, const std::vector<AnyValue>& xs,
                       std::vector<AnyValue>& arguments);

/// Adds the `Gradient` node, and returns its outputs.
std::vector<AnyValue> postponed_gradients(const std::vector<AnyValue>& ys,
                                          const std::vector<AnyValue>& xs,
                                          const std::vector<AnyValue>& heads);

}  // namespace tenon::detail
