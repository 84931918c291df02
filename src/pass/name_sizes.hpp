#pragma once

/// Gives a symbol to each size that inference cannot express, so that later nodes can reason with
/// it. If the size follows from other sizes, the symbol is the node's own shape rule, run on
/// numbers whenever sizes are bound. So an operator needs to know nothing of open sizes:
///
///     %y = Mine(%x) : f32[s1]        s1 = Mine(length)
///
/// If it depends on data, it is read from the tensor during the run:
///
///     %y = Slice(%x, ends=%count) : f32[s2]
///     ReadSizes(%y, shape=[s2])

#include <tenon/graph/graph.hpp>

#include "core/size_table.hpp"

namespace tenon::detail {

/// The node must be the last of the graph, or an input.
void name_sizes(Graph& graph, NodeId id, SizeTable& table);

}  // namespace tenon::detail
