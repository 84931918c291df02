#pragma once

#include <map>

#include <tenon/graph/graph.hpp>

namespace tenon::detail {

/// A cache of the nodes that convert a value to another layout or device. If several readers need
/// the same conversion of a value, they share one node.
class Conversions {
 public:
  bool has(AnyValue value, const Op& op) const { return find(value, op) != made_.end(); }

  AnyValue apply(AnyValue value, const Op& op, const std::string& name = {}) {
    Graph& graph = value.graph();
    auto found = find(value, op);
    if (found == made_.end()) {
      found = made_.emplace(key(value), Made{op, graph.add_node(op, {value}, name)});
    }
    return graph.value({found->second.node});
  }

 private:
  struct Made {
    Op op;
    NodeId node;
  };
  using Table = std::multimap<Entry, Made>;

  /// A variable has to be converted again after each write.
  static Entry key(AnyValue value) {
    return {value.entry().node, value.entry().index, value.graph().version(value.entry().node)};
  }

  Table::const_iterator find(AnyValue value, const Op& op) const {
    for (auto [each, end] = made_.equal_range(key(value)); each != end; ++each) {
      if (each->second.op == op) return each;
    }
    return made_.end();
  }

  Table made_;
};

}  // namespace tenon::detail
