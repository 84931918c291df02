#pragma once

#include <tenon/graph/graph.hpp>

namespace tenon::detail {

/// The graphs that an operator holds, each with its attribute's name.
inline std::vector<std::pair<std::string_view, Subgraph>> subgraphs(const Op& op) {
  std::vector<std::pair<std::string_view, Subgraph>> found;
  for (const AttributeInfo& info : op.record().attributes) {
    if (!info.is_subgraph) continue;
    if (Subgraph graph = std::get<Subgraph>(info.get(op.descriptor()))) {
      found.emplace_back(info.name, std::move(graph));
    }
  }
  return found;
}

/// A copy of the operator, with each of its subgraphs replaced by `transform(subgraph)`.
template <class Transform>
Op map_subgraphs(const Op& op, const Transform& transform) {
  Op result = op;
  for (const auto& [attribute, graph] : subgraphs(op)) {
    result = result.with(attribute, std::make_shared<const Graph>(transform(graph)));
  }
  return result;
}

}  // namespace tenon::detail
