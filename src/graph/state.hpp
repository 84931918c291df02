#pragma once

#include <deque>
#include <map>
#include <unordered_map>

#include <boost/graph/adjacency_list.hpp>
#include <boost/unordered/unordered_flat_map.hpp>

#include <tenon/graph/graph.hpp>

#include "graph/conversions.hpp"

namespace tenon::detail {

/// Says that its target runs after its source.
struct Edge {
  enum class Kind : std::uint8_t {
    data,
    control,
    /// Between a write to a variable and another access to it.
    hazard
  };

  Kind kind = Kind::data;
  // For data. They are on the edge because a node may read another more than once.
  int output = 0;
  int input = 0;
};

using Topology = boost::adjacency_list<boost::vecS, boost::vecS, boost::bidirectionalS,
                                       boost::no_property, Edge, boost::no_property, boost::vecS>;

/// Who has touched a variable.
struct History {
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
  std::deque<Node> nodes;
  std::vector<int> first_entry{0};
  std::vector<bool> has_control_edge;

  std::vector<NodeId> inputs;
  std::vector<NodeId> variables;
  std::vector<Graph::Output> outputs;
  std::unordered_map<NodeId, History> histories;
  std::map<std::string, NodeId, std::less<>> named_leaves;
  /// By the address of their elements.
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
  int names_seen = 0;

  std::string unique_name(std::string_view op, std::string_view name);
  NodeId append(Node node);
};

}  // namespace tenon::detail
