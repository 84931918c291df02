#pragma once

#include <tenon/graph/graph.hpp>

#include "engine/calls.hpp"

namespace tenon::detail {

/// Lowers a node on made-up addresses, so that a pass can see which engine calls it would make.
/// Input `i` is buffer `1 + i`, unless it is a constant, and the outputs follow. There are no calls
/// if the operator has no `lower` function, or some size is unknown. Open sizes take their
/// examples.
RecycledVector<Call> probe_calls(const Graph& graph, NodeId id);

}  // namespace tenon::detail
