#pragma once

#include <tenon/graph/graph.hpp>
#include <tenon/runtime/program.hpp>

namespace tenon::detail {

inline std::vector<NamedType> input_types(const Graph& graph) {
  std::vector<NamedType> types;
  for (const NodeId id : graph.inputs()) types.push_back({graph[id].name, graph.type({id})});
  return types;
}

inline std::vector<NamedType> output_types(const Graph& graph) {
  std::vector<NamedType> types;
  for (const auto& [name, entry] : graph.outputs()) types.push_back({name, graph.type(entry)});
  return types;
}

}  // namespace tenon::detail
