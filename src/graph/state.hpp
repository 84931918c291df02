#pragma once

/// The private data of a `Graph`.

#include <map>
#include <unordered_map>

#include <boost/graph/adjacency_list.hpp>
#include <boost/unordered/unordered_flat_map.hpp>

#include <tenon/graph/graph.hpp>

#include "graph/conversions.hpp"
#include "graph/node_store.hpp"

namespace tenon::detail {

/// A dependency: the target of an edge must run after its source.
struct Edge {
  enum class Kind : std::uint8_t {
    data,
    control,
    /// A read after a write of a variable, a write after a read, or a write after a write.
    hazard
  };

  Kind kind = Kind::data;
  // The ports that a data edge joins. A node that reads another twice has two edges from it.
  int output = 0;
  int input = 0;
};

using Topology = boost::adjacency_list<boost::vecS, boost::vecS, boost::bidirectionalS,
                                       boost::no_property, Edge, boost::no_property, boost::vecS>;

/// The latest accesses to one variable, which the next access must not overtake.
struct Accesses {
  /// The number of writes so far.
  int version = 0;
  NodeId last_writer = -1;
  std::vector<NodeId> readers_since;
};

struct GraphState {
  /// Shared with the graph's values. It is null once the graph is gone.
  std::shared_ptr<Graph*> owner;
  Registry registry;

  Topology topology;
  /// Beside the topology and not in it, because Boost.Graph moves its vertices as it grows.
  NodeStore nodes;
  /// For each node, the `entry_index` of its first output. A last item holds the total.
  std::vector<int> first_entry{0};
  /// Whether each node has effects or a control edge.
  std::vector<bool> is_pinned;
  /// Whether every edge leads to a later node. Only a control edge can lead back.
  bool is_sorted = true;

  std::vector<NodeId> inputs;
  std::vector<NodeId> variables;
  std::vector<Graph::Output> outputs;
  /// For each variable that some node uses.
  std::unordered_map<NodeId, Accesses> accesses;
  /// The inputs and variables.
  boost::unordered_flat_map<std::string, NodeId> named_leaves;
  /// The nodes that `Graph::constant` has made, by the address of their elements.
  std::unordered_multimap<const void*, NodeId> constants;
  Conversions reorders;
  bool reorders_automatically = true;
  GraphAttributes attributes;
  std::map<const void*, std::shared_ptr<const void>> analyses;

  /// Shared with the open scopes, which may outlive the graph.
  std::shared_ptr<std::string> prefix = std::make_shared<std::string>();
  /// For each name in use, the last suffix tried after it. Only `unique_name` fills it, so
  /// passes that merely copy nodes never pay for it.
  boost::unordered_flat_map<std::string, int> suffixes;
  /// The number of nodes whose names are in `suffixes` already.
  int names_seen = 0;

  std::string unique_name(std::string_view op, std::string_view name);
  NodeId append(Node node);
};

}  // namespace tenon::detail
