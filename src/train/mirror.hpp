#pragma once

/// Gradient checkpointing, which trades time for memory. Instead of keeping a forward value until
/// the backward pass needs it, the graph computes a copy of it then. MXNet calls that a mirror.

#include <map>

#include <tenon/train/gradient.hpp>

namespace tenon::detail {

/// Hands forward values to the backward graph: the originals, or copies that are computed again. A
/// copy is added when it is first asked for. Nodes run in the order of adding, so it runs late.
class Mirror {
 public:
  Mirror(Graph& graph, const Recompute& recompute, const std::vector<AnyValue>& ys);

  AnyValue value(Entry entry);
  /// Makes a node be copied too, if one of its inputs is a copy. A copy may round otherwise than
  /// its original, while the gradient of a maximum must find the output among the inputs.
  void follow_inputs(NodeId id);

 private:
  bool is_pending(Entry entry) const;
  bool reads_copy(NodeId id) const;
  void add_copy(NodeId id);

  Graph& graph_;
  std::vector<bool> is_recomputed_;
  std::map<NodeId, NodeId> copies_;
  std::map<Entry, AnyValue> barriers_;
};

}  // namespace tenon::detail
