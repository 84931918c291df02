#pragma once

/// What the graph layer knows of open sizes. `ops/movement/open_sizes.hpp` has the operators.

#include <tenon/graph/graph.hpp>

#include "core/size_table.hpp"

namespace tenon::detail {

struct Broadcast;
struct Sizes;
struct View;

/// True if the operator's result follows the sizes of a run, even where its inputs are constants.
inline bool has_open_attribute(const Op& op) {
  return op.is(&type_tag<Sizes>) || op.is(&type_tag<Broadcast>) || op.is(&type_tag<View>);
}

/// The attribute of a graph that holds its table. Only `compile` gives a graph one.
inline constexpr std::string_view size_table_key = "tenon.sizes";

inline std::shared_ptr<SizeTable> size_table_of(const Graph& graph) {
  const GraphAttributes& notes = graph.attributes();
  if (!notes.contains(size_table_key)) return nullptr;
  return notes.get<std::shared_ptr<SizeTable>>(size_table_key);
}

inline void set_size_table(Graph& graph, const std::shared_ptr<SizeTable>& table) {
  if (table) graph.attributes().set(std::string(size_table_key), table);
}

}  // namespace tenon::detail
