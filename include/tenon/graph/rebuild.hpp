#pragma once

/// The traversal that most passes are written with. This pass copies a graph:
///
///     rebuild(source, [&](Graph& target, NodeId id, const std::vector<AnyValue>& inputs) {
///       return target.values(target.copy_node(source[id], inputs));
///     });

#include <functional>

#include <tenon/graph/graph.hpp>

namespace tenon {

/// Adds the counterpart of node `id` to `target`, and returns what stands for its outputs.
/// `inputs` are values of `target`. It may return nothing for a node that no kept node reads.
using Translate = std::function<std::vector<AnyValue>(Graph& target, NodeId id,
                                                      const std::vector<AnyValue>& inputs)>;

/// Builds a new graph by translating each node but the inputs, in `source.order()`. It carries over
/// the inputs, the outputs and the control edges.
Graph rebuild(const Graph& source, const Translate& translate);

}  // namespace tenon
