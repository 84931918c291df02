#include "train/mirror.hpp"

#include <cmath>
#include <numeric>

#include <tenon/graph/traversal.hpp>
#include <tenon/ops/structural.hpp>

#include "train/reverse_mode.hpp"

namespace tenon::detail {
namespace {

bool can_copy(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  return !node.is_leaf() && !node.is_constant && !graph.is_pinned(id) && can_repeat(graph, node);
}

/// Chooses the checkpoints. It sees the forward pass as a line of nodes, which cuts divide into
/// segments. The values that cross a cut are kept, and one segment at a time is computed again. So
/// the memory needed is that of the crossing values plus that of the largest segment.
class Segments {
 public:
  Segments(const Graph& graph, const std::vector<bool>& is_needed)
      : last_read_(graph.size()), bytes_(graph.size()) {
    std::iota(last_read_.begin(), last_read_.end(), 0);
    for (NodeId id = 0; id < graph.size(); ++id) {
      if (!is_needed[id]) continue;
      for (const Entry input : graph[id].inputs) {
        if (input) last_read_[input.node] = id;
      }
      if (graph[id].is_leaf() || graph[id].is_constant) continue;
      for (const TensorType& type : graph[id].outputs) {
        if (type.is_static()) bytes_[id] += type.byte_size();
      }
    }
    std::inclusive_scan(bytes_.begin(), bytes_.end(), std::back_inserter(so_far_));
    crossing_ = bytes_;
    for (NodeId id = 0; id < graph.size(); ++id) crossing_[last_read_[id]] -= bytes_[id];
    std::inclusive_scan(crossing_.begin(), crossing_.end(), crossing_.begin());
  }

  /// Returns whether each node is computed again, for the number of segments that needs least
  /// memory.
  std::vector<bool> recomputed() const {
    Choice best = choose(1);
    for (int count = 2; count <= 2 * std::sqrt(bytes_.size()); count += 1 + count / 16) {
      Choice next = choose(count);
      if (next.bytes < best.bytes) best = std::move(next);
    }
    return best.recomputed;
  }

 private:
  struct Choice {
    std::vector<bool> recomputed;
    std::int64_t bytes = 0;
  };

  /// Cuts the line into `count` segments of about equal bytes. Each cut moves to the nearby place
  /// that the fewest bytes cross.
  Choice choose(int count) const {
    const auto reaching = [&](double share) {
      const double bytes = share / count * static_cast<double>(so_far_.back());
      return std::ranges::lower_bound(so_far_, static_cast<std::int64_t>(bytes)) - so_far_.begin();
    };
    Choice choice{std::vector<bool>(bytes_.size())};
    std::int64_t largest = 0;
    NodeId id = 0;
    for (int segment = 1; segment <= count; ++segment) {
      auto cut = std::ssize(bytes_) - 1;
      if (segment < count) {
        cut = std::min_element(crossing_.begin() + reaching(segment - 0.4),
                               crossing_.begin() + reaching(segment + 0.4) + 1) -
              crossing_.begin();
      }
      std::int64_t inner = 0;
      for (; id <= cut; ++id) {
        const bool crosses = last_read_[id] > cut;
        (crosses ? choice.bytes : inner) += bytes_[id];
        // The last segment is still at hand when the backward pass begins.
        choice.recomputed[id] = !crosses && segment < count;
      }
      largest = std::max(largest, inner);
    }
    choice.bytes += largest;
    return choice;
  }

  // For each node: its last reader, the bytes of its outputs, the running total of those, and the
  // bytes that a cut after it would have to keep.
  std::vector<NodeId> last_read_;
  std::vector<std::int64_t> bytes_;
  std::vector<std::int64_t> so_far_;
  std::vector<std::int64_t> crossing_;
};

}  // namespace

Mirror::Mirror(Graph& graph, const Recompute& recompute, const std::vector<AnyValue>& ys)
    : graph_(graph) {
  if (!recompute.automatic && !recompute.nodes) return;
  if (recompute.automatic) is_recomputed_ = Segments(graph, ancestors(graph, ys)).recomputed();
  is_recomputed_.resize(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    is_recomputed_[id] = can_copy(graph, id) &&
                         (is_recomputed_[id] || (recompute.nodes && recompute.nodes(graph[id])));
  }
}

bool Mirror::is_pending(Entry entry) const {
  return entry && entry.node < std::ssize(is_recomputed_) && is_recomputed_[entry.node] &&
         !copies_.contains(entry.node);
}

AnyValue Mirror::value(Entry entry) {
  if (is_pending(entry)) {
    const auto pending_inputs = [&](NodeId id) {
      std::vector<NodeId> found;
      for (const Entry input : graph_[id].inputs) {
        if (is_pending(input)) found.push_back(input.node);
      }
      return found;
    };
    const auto describe = [&](NodeId id) { return to_string(graph_[id]); };
    for (const NodeId id : post_order(std::vector{entry.node}, pending_inputs, describe))
      add_copy(id);
  }
  const auto copy = copies_.find(entry.node);
  return graph_.value({copy == copies_.end() ? entry.node : copy->second, entry.index});
}

bool Mirror::reads_copy(NodeId id) const {
  return std::ranges::any_of(graph_[id].inputs,
                             [&](Entry in) { return copies_.contains(in.node); });
}

void Mirror::follow_inputs(NodeId id) {
  if (reads_copy(id) && can_copy(graph_, id)) is_recomputed_[id] = true;
}

void Mirror::add_copy(NodeId id) {
  Node copy = graph_[id];
  copy.name += "_mirror";
  std::vector<AnyValue> inputs;
  for (const Entry input : copy.inputs) inputs.push_back(value(input));

  // A copy that reads only originals would be merged with its own original. A Barrier prevents
  // that.
  if (!reads_copy(id)) {
    AnyValue& input = *std::ranges::find_if(
        inputs, [](const AnyValue& each) { return each && !each.node().is_constant; });
    AnyValue& barrier = barriers_[input.entry()];
    if (!barrier) barrier = graph_.add(ops::Barrier{}, input);
    input = barrier;
  }
  copies_[id] = graph_.copy_node(copy, inputs);
}

}  // namespace tenon::detail
