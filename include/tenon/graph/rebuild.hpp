#pragma once

#include <functional>

#include <tenon/graph/graph.hpp>

namespace tenon {

/// Adds the counterpart of node `id` to `target`, and returns what stands for its outputs.
/// `inputs` are values of `target`. It may return nothing for a node that no kept node reads.
using Translate = std::function<std::vector<AnyValue>(Graph& target, NodeId id,
                                                      const std::vector<AnyValue>& inputs)>;

/// The walk that passes share. It translates each node but the inputs, in `source.order()`, and
/// carries the inputs, the outputs and the control edges over.
Graph rebuild(const Graph& source, const Translate& translate);

}  // namespace tenon
