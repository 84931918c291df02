#pragma once

#include <tenon/graph/graph.hpp>

#include "engine/calls.hpp"

namespace tenon::detail {

/// What a node would lower to, for passes that ask what it is like. Input `i` is buffer `1 + i`,
/// unless it is a constant, and the outputs follow. Empty if the node has no `lower`, or lacks a
/// size.
std::vector<Call> probe_calls(const Graph& graph, NodeId id);

}  // namespace tenon::detail
