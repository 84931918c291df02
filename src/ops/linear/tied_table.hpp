#pragma once

/// A language model often uses one matrix twice: its rows are the embeddings of the tokens, and its
/// transpose gives the logits. Once that is packed for the product, the lookup can read it too.

#include <tenon/graph/graph.hpp>

#include "engine/operand.hpp"

namespace tenon::detail {

/// A smaller table is not worth the slower lookup.
inline constexpr std::int64_t least_tied_bytes = 1 << 20;

/// The constant table if the node looks up its rows, and otherwise null.
const Tensor* table_looked_up(const Graph& graph, NodeId id);
/// Whether `matrix`, a constant, is the transpose of `table`, bit for bit.
bool are_tied(const Tensor& table, const Operand& matrix);

/// What `Gather(table, indices)` gave, from the elements of the matrix in row-major panels. `edges`
/// has the first column of each, and the end of the last.
AnyValue rows_from_panels(const AnyValue& panels, std::span<const std::int64_t> edges,
                          const Ints& table, const AnyValue& indices);

}  // namespace tenon::detail
