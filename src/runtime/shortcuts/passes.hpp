#pragma once

#include <tenon/graph/rule.hpp>

#include "engine/shortcuts.hpp"

namespace tenon::detail {

/// Softmax, layer normalisation and attention, as compositions and exporters spell them out.
std::vector<Rule> idioms();

/// Makes one Fused node of each run of nodes that the back end would like to chain.
Graph join_chains(Graph graph, const Shortcuts& shortcuts);

}  // namespace tenon::detail
