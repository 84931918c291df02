#include <algorithm>
#include <map>
#include <ranges>

#include <tenon/graph/rebuild.hpp>
#include <tenon/ops/structural.hpp>
#include <tenon/pass/passes.hpp>

#include "graph/replay.hpp"
#include "op/axes.hpp"
#include "op/body.hpp"
#include "pass/fused_builder.hpp"
#include "pass/nested.hpp"

namespace tenon {
namespace {

/// Keeps a kernel's live values within the first-level cache.
constexpr int max_group_size = 48;

/// Nodes that will run as one. Only the last, its root, is read from outside, so a group cannot be
/// part of a cycle.
struct Group {
  NodeId root;
  /// Equal for two nodes unless one with effects runs between them.
  int epoch;
  int size = 1;
  NodeId contraction = -1;
};

class Grouping {
 public:
  explicit Grouping(const Graph& graph)
      : graph_(graph), group_of_(graph.size(), -1), is_output_(graph.size()) {
    for (const Graph::Output& output : graph.outputs()) is_output_[output.entry.node] = true;
    const std::vector<NodeId> order = graph.order();
    int epoch = 0;
    for (const NodeId id : std::views::reverse(order)) {
      if (graph[id].has_effects()) --epoch;
      if (!graph.is_pinned(id)) place(id, epoch);
    }
  }

  /// Null for a node that stays alone.
  const Group* group_of(NodeId id) const {
    const int index = group_of_[id];
    return index >= 0 && groups_[index].size > 1 ? &groups_[index] : nullptr;
  }

 private:
  void place(NodeId id, int epoch) {
    const bool is_formula = body_at(id) == detail::Body::formula;
    if (!is_formula && !is_contraction(id)) return;

    const int index = sole_reader(id);
    if (index >= 0 && can_join(id, groups_[index], epoch) &&
        (is_formula || groups_[index].contraction < 0)) {
      ++groups_[index].size;
      if (!is_formula) groups_[index].contraction = id;
      group_of_[id] = index;
    } else if (is_formula) {
      group_of_[id] = static_cast<int>(groups_.size());
      groups_.push_back({id, epoch});
    }
  }

  detail::Body body_at(NodeId id) const {
    return detail::body_of(graph_[id].op, graph_.registry());
  }
  bool is_contraction(NodeId id) const {
    if (body_at(id) != detail::Body::engine) return false;
    const std::optional<AxisMap> map = detail::axis_map(graph_[id].op, graph_.ports(id));
    return map && map->outputs.size() == 1 && detail::is_contraction(*map);
  }

  /// The one group whose formulas do all the reading of a node, or -1.
  int sole_reader(NodeId id) const {
    const std::vector<Graph::Reader> readers = graph_.readers({id});
    if (is_output_[id] || readers.empty()) return -1;
    const int index = group_of_[readers[0].node];
    const auto is_member = [&](Graph::Reader reader) {
      return group_of_[reader.node] == index && reader.node != groups_[index].contraction;
    };
    return index >= 0 && std::ranges::all_of(readers, is_member) ? index : -1;
  }

  /// Whether a formula combines a contraction that only it reads with another tensor as large, as a
  /// residual connection does. As that contraction's epilogue it leaves one tensor to keep, not
  /// two.
  bool merges_into_contraction(NodeId id) const {
    bool has_contraction = false;
    int whole_inputs = 0;
    for (const Entry input : graph_[id].inputs) {
      if (!input || graph_[input.node].is_constant ||
          graph_.type(input).shape != graph_.type({id}).shape)
        continue;
      ++whole_inputs;
      has_contraction =
          has_contraction || (graph_.readers(input).size() == 1 && is_contraction(input.node));
    }
    return has_contraction && whole_inputs > 1;
  }

  bool can_join(NodeId id, const Group& group, int epoch) const {
    const auto is_variable = [&](Entry in) { return in && graph_[in.node].op.is<Variable>(); };
    if (epoch != group.epoch && std::ranges::any_of(graph_[id].inputs, is_variable)) return false;
    // Bytes are cheap to store, and their formula may then be the epilogue of its own contraction.
    const std::optional<DType> dtype = graph_.type({id}).dtype;
    if (group.contraction >= 0 && (dtype == DType::u8 || dtype == DType::i8)) return false;
    if (group.contraction >= 0 && merges_into_contraction(id)) return false;
    // A smaller tensor would be computed again for each position that it is broadcast to.
    const Shape& own = graph_.type({id}).shape;
    const Shape& root = graph_.type({group.root}).shape;
    const bool same_shape = own.has_extents() ? same_sizes(own, root) : own == root;
    return same_shape && group.size < max_group_size &&
           graph_[id].device == graph_[group.root].device;
  }

  const Graph& graph_;
  std::vector<int> group_of_;
  std::vector<bool> is_output_;
  std::vector<Group> groups_;
};

}  // namespace

Graph passes::Fuse::operator()(Graph graph) const {
  graph = detail::transform_subgraphs(std::move(graph), *this);
  const Grouping grouping(graph);
  const auto is_grouped = [&](NodeId id) { return grouping.group_of(id) != nullptr; };
  if (!detail::any_node(graph, is_grouped)) return graph;
  std::map<NodeId, detail::FusedBuilder> unfinished;
  return rebuild(graph, [&](Graph& target, NodeId id, const std::vector<AnyValue>& inputs) {
    const Group* group = grouping.group_of(id);
    if (group == nullptr) return target.values(target.copy_node(graph[id], inputs));
    const auto kernel = unfinished.try_emplace(group->root, graph.registry()).first;
    kernel->second.add(graph, id, inputs);
    if (id != group->root) return std::vector<AnyValue>();
    const NodeId fused =
        kernel->second.finish(target, graph, id, group->contraction >= 0 ? group->contraction : id);
    unfinished.erase(kernel);
    return target.values(fused);
  });
}

}  // namespace tenon
