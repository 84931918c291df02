#include <algorithm>

#include <tenon/pass/passes.hpp>

namespace tenon {

Graph passes::OrderMutation::operator()(Graph graph) const {
  for (NodeId id = 0; id < graph.size(); ++id) {
    for (const NodeId earlier : graph.hazards(id)) {
      if (std::ranges::count(graph[id].after, earlier) == 0) graph.control_edge(earlier, id);
    }
  }
  return graph;
}

}  // namespace tenon
