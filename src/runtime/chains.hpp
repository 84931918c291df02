#pragma once

/// Chains: runs of convolutions and poolings that a back end computes a band of rows at a time.

#include <tenon/graph/graph.hpp>

#include "engine/shortcuts.hpp"

namespace tenon::detail {

/// Makes one Fused node of each run of nodes that the back end would like to chain.
Graph join_chains(Graph graph, const CpuShortcuts& shortcuts);

/// The call for such a node, unless its sizes have turned out not to suit a chain.
std::optional<Shortcut> chain_for(const Op& op, const Lowering& node,
                                  const CpuShortcuts& shortcuts);

}  // namespace tenon::detail
