#pragma once

/// Depth-first traversal, of a `Graph` or of any other directed graph:
///
///     for (const NodeId id : post_order(graph, {loss.entry().node})) print(graph[id]);

#include <unordered_map>
#include <vector>

#include <tenon/graph/graph.hpp>

namespace tenon {

/// Returns all that `heads` reach, each once and after its children. It uses no recursion.
///
/// `Key` is any hashable handle of a node, and `children_of(key)` returns a vector of them. On a
/// cycle it throws, and names one of the cycle's nodes by `describe(key)`.
template <class Key, class Children, class Describe>
std::vector<Key> post_order(const std::vector<Key>& heads, const Children& children_of,
                            const Describe& describe) {
  struct Visit {
    std::vector<Key> children;
    std::size_t next = 0;
  };
  std::vector<Key> order;
  std::unordered_map<Key, bool> is_finished;
  for (std::vector<Visit> stack{{heads}}; stack.size() > 1 || stack[0].next < heads.size();) {
    if (Visit& top = stack.back(); top.next < top.children.size()) {
      const Key child = top.children[top.next];
      const auto [state, is_new] = is_finished.try_emplace(child, false);
      if (is_new) {
        stack.push_back({children_of(child)});
      } else {
        if (!state->second) fail(describe(child), " is part of a cycle");
        ++top.next;
      }
    } else {
      stack.pop_back();
      order.push_back(stack.back().children[stack.back().next]);
      is_finished[order.back()] = true;
    }
  }
  return order;
}

/// Traverses a `Graph`. A node's children are its inputs, the writes that it sees in them, and then
/// the sources of its control edges.
std::vector<NodeId> post_order(const Graph& graph, const std::vector<NodeId>& heads);

}  // namespace tenon
