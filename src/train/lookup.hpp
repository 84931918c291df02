#pragma once

/// Finds the values that the options of the training passes refer to by name.

#include <algorithm>

#include <tenon/graph/graph.hpp>

#include "op/attributes.hpp"

namespace tenon::detail {

inline AnyValue output_named(Graph& graph, const std::string& name) {
  const auto found = std::ranges::find(graph.outputs(), name, &Graph::Output::name);
  require(found != graph.outputs().end(), "the graph has no output named ", in_quotes(name));
  return graph.value(found->entry);
}

inline AnyValue leaf_named(Graph& graph, const std::string& name) {
  const std::optional<NodeId> found = graph.find_leaf(name);
  if (!found) fail("the graph has no input or variable named ", in_quotes(name));
  return graph.value({*found});
}

}  // namespace tenon::detail
