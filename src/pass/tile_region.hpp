#pragma once

#include <map>
#include <set>

#include <tenon/pass/passes.hpp>

namespace tenon::detail {

/// Nodes that can all be computed in parts of one axis.
struct TileRegion {
  /// Where each port of a node has the axis. With -1 an input is needed whole, and an output is
  /// the sum of its parts.
  struct Cut {
    std::vector<std::int64_t> inputs;
    std::vector<std::int64_t> outputs;

    friend bool operator==(const Cut&, const Cut&) = default;
  };
  /// One loop over the parts. It holds the sinks, whose results are not interior, and the members
  /// that lead up to them, which an earlier loop may have computed too.
  struct Loop {
    std::vector<NodeId> sinks;
    std::set<NodeId> members;
  };

  std::map<NodeId, Cut> members;
  /// The values that never exist whole.
  std::set<Entry> interior;
  std::int64_t size = 0;
  std::int64_t step = 0;
  /// All the graph's nodes, in an order in which each loop has its inputs. A member stands where
  /// its inputs are read.
  std::vector<std::variant<NodeId, Loop>> schedule;

  /// Whether a member can take an input part by part, from the member that computes it.
  bool passes_parts(Entry input, NodeId reader, std::size_t port) const {
    const auto from = members.find(input.node);
    const auto to = members.find(reader);
    return from != members.end() && to != members.end() && to->second.inputs[port] >= 0 &&
           to->second.inputs[port] == from->second.outputs[input.index];
  }
};

/// Tiling needs fixed sizes. This says whether a value of open size is, for the examples, so large
/// and so much larger than what it is made from that it could be worth that. It leaves guards.
bool needs_fixed_sizes_to_tile(const Graph& graph, const passes::Tile& limits);

/// The best region around the largest value that is worth tiling, if there is one.
std::optional<TileRegion> find_tile_region(const Graph& graph, const passes::Tile& limits);

}  // namespace tenon::detail
