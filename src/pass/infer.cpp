#include "graph/infer.hpp"

#include <tenon/pass/passes.hpp>

#include "pass/nested.hpp"

namespace tenon {

Graph passes::Infer::operator()(Graph graph) const {
  detail::infer_graph(graph);
  graph = detail::transform_subgraphs(std::move(graph), *this);
  Inferred summary;
  for (NodeId id = 0; id < graph.size(); ++id) {
    for (const TensorType& type : graph[id].outputs) summary.unknown += type.is_static() ? 0 : 1;
  }
  graph.attach(summary);
  return graph;
}

}  // namespace tenon
