/// Makes the order of the reads and writes of each variable explicit, as control edges:
///
///     %old = Neg(%v)               %old = Neg(%v)
///     %set = Assign(%v, %x)   =>   %set = Assign(%v, %x) after %old
///     %new = Exp(%v)               %new = Exp(%v) after %set

#include <set>

#include <tenon/pass/passes.hpp>

namespace tenon {

Graph passes::OrderMutation::operator()(Graph graph) const {
  for (NodeId id = 0; id < graph.size(); ++id) {
    std::set<NodeId> awaited(graph[id].after.begin(), graph[id].after.end());
    for (const NodeId earlier : graph.hazards(id)) {
      if (awaited.insert(earlier).second) graph.control_edge(earlier, id);
    }
  }
  return graph;
}

}  // namespace tenon
