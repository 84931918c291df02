#pragma once

#include <bit>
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
    for (NodeId id = 0; id < other.size(); ++id) push_back(other[id]);
  }
  NodeStore& operator=(const NodeStore&) = delete;

  int size() const { return size_; }

  const Node& operator[](NodeId id) const { return blocks_[block_of(id)][place_of(id)]; }
  Node& operator[](NodeId id) { return blocks_[block_of(id)][place_of(id)]; }

  void push_back(Node node) {
    if (place_of(size_) == 0) blocks_.emplace_back().reserve(first_block + size_);
    blocks_.back().push_back(std::move(node));
    ++size_;
  }

 private:
  static constexpr unsigned first_block = 4;

  static unsigned block_of(NodeId id) {
    return std::bit_width(first_block + id) - std::bit_width(first_block);
  }
  static unsigned place_of(NodeId id) {
    return first_block + id - std::bit_floor(first_block + id);
  }

  std::vector<std::vector<Node>> blocks_;
  int size_ = 0;
};

}  // namespace tenon::detail
