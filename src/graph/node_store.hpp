#pragma once

#include <vector>

#include <tenon/graph/node.hpp>

namespace tenon::detail {

/// The nodes of a graph, in blocks of 4, 8, 16 and so on.
///
/// As in a `std::deque`, a node never moves once it is added. But a deque's blocks hold only two
/// nodes each and lie all over the heap, so walking a large graph would miss the cache at each
/// step.
class NodeStore {
 public:
  NodeStore() = default;
  /// A copied vector would have no spare capacity, and would move its nodes to grow.
  NodeStore(const NodeStore& other) {
    for (NodeId id = 0; id < other.size(); ++id) push_back(Node(other[id]));
  }
  NodeStore& operator=(const NodeStore&) = delete;

  int size() const { return static_cast<int>(by_id_.size()); }

  const Node& operator[](NodeId id) const { return *by_id_[id]; }
  Node& operator[](NodeId id) { return *by_id_[id]; }

  void push_back(Node&& node) {
    if (blocks_.empty() || blocks_.back().size() == blocks_.back().capacity()) {
      by_id_.reserve(first_block + 2 * by_id_.size());
      blocks_.emplace_back().reserve(first_block + by_id_.size());
    }
    by_id_.push_back(&blocks_.back().emplace_back(std::move(node)));
  }

 private:
  static constexpr unsigned first_block = 4;

  std::vector<std::vector<Node>> blocks_;
  std::vector<Node*> by_id_;
};

}  // namespace tenon::detail
