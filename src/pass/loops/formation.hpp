#pragma once

#include <tenon/graph/graph.hpp>

namespace tenon::detail::loops {

/// Replaces each root by a LoopProgram, in which the inlined nodes are computed where they are
/// read. The flags are by node.
Graph with_programs(const Graph& graph, const std::vector<bool>& is_root,
                    const std::vector<bool>& is_inlined);

/// Whether a node may be computed later than it stands.
bool is_movable(const Graph& graph, NodeId id);

/// `LoopProgram::form`, which also joins each reduction of rows with the formulas around it.
Graph form_for_gpu(Graph graph);

}  // namespace tenon::detail::loops
