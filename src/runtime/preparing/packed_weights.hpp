#pragma once

/// A program with open sizes keeps its graph, to make plans from. If that held weights as they were
/// given, and the steps held them packed, they would take twice their size. So the graph itself
/// holds the packed form of the weights that only products, a convolution or a recurrent layer
/// read:
///
///     %w: f32[384,1536] = Constant()          %w: f32[589824] = Constant()
///     %y = MatMul(%x, %w)                =>   %y = MatMul(%x, %w, rows=384, columns=1536)
///
/// An embedding table that is *tied* to such a matrix, by being its transpose, is dropped too. Its
/// rows are then gathered from the columns of the packed form.

#include <tenon/graph/graph.hpp>

#include "engine/shortcuts.hpp"

namespace tenon::detail {

/// The result runs only on the back end that has these shortcuts. Each weight is released as soon
/// as it is packed, which frees it unless the caller holds it too.
Graph with_packed_weights(Graph graph, const CpuShortcuts& shortcuts);

/// The size of an operator's filters if they are packed, and so are no constant, and otherwise 0.
std::int64_t packed_filter_bytes(const Op& op);

}  // namespace tenon::detail
