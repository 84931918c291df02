#include <numeric>

#include <boost/graph/depth_first_search.hpp>
#include <boost/graph/reverse_graph.hpp>

#include <tenon/graph/graph.hpp>

#include "graph/state.hpp"

namespace tenon {
namespace {

/// A depth-first search against the edges, which lists each node after all that it depends on.
struct PostOrder : boost::default_dfs_visitor {
  const Graph* graph;
  std::vector<NodeId>* order;

  template <class Edge, class Reversed>
  void back_edge(Edge edge, const Reversed& reversed) const {
    fail("control edges form a cycle through ",
         (*graph)[static_cast<NodeId>(boost::target(edge, reversed))]);
  }
  template <class Reversed>
  void finish_vertex(std::size_t vertex, const Reversed& /*reversed*/) const {
    order->push_back(static_cast<NodeId>(vertex));
  }
};

}  // namespace

std::vector<NodeId> Graph::order() const {
  std::vector<NodeId> order;
  if (state_->is_sorted) {
    order.resize(size());
    std::iota(order.begin(), order.end(), 0);
    return order;
  }
  boost::depth_first_search(boost::make_reverse_graph(state_->topology),
                            boost::visitor(PostOrder{{}, this, &order}));
  return order;
}

}  // namespace tenon
