#include "train/transforms/forward_mode.hpp"

#include <map>
#include <set>

#include "ops/elementwise/formula.hpp"
#include "train/reverse_mode.hpp"
#include "train/transforms/tangent_rules.hpp"

namespace tenon::detail {
namespace {

class ForwardMode {
 public:
  ForwardMode(Graph& graph, const std::vector<AnyValue>& ys, NodeId first)
      : graph_(graph), first_(first), end_(graph.size()) {
    const std::vector<bool> is_reached = reached_by_gradient(graph, ys, false);
    for (const AnyValue& y : ys) wanted_.insert(y.entry());
    for (NodeId id = first; id < end_; ++id) {
      if (!is_reached[id]) continue;
      for (const Entry input : graph[id].inputs) wanted_.insert({input.node, input.index});
    }
    std::erase_if(wanted_, [&](Entry entry) {
      return !entry || !is_reached[entry.node] || !is_differentiable(graph.type(entry));
    });
  }

  std::vector<Dual> run(const std::vector<AnyValue>& ys, const std::vector<Dual>& xs) {
    for (const auto& [x, tangent] : xs) {
      if (!tangent) continue;
      add_tangent(x.entry(), tangent);
      varying_.insert(x.entry().node);
    }
    for (NodeId id = first_; id < end_; ++id) {
      try {
        visit(id);
      } catch (const NotKnown& error) {
        throw NotKnown(concat(graph_[id], ": ", error.what()));
      } catch (const Error& error) {
        throw_within(graph_[id], error);
      }
    }
    std::vector<Dual> results;
    results.reserve(ys.size());
    for (const AnyValue& y : ys) {
      require_unwritten({y.entry().node, 0, graph_.version(y.entry().node)});
      results.push_back(dual(y.entry()));
    }
    return results;
  }

 private:
  Dual dual(Entry entry) {
    entry.version = 0;
    Dual found = duals_[entry];
    if (!found.value) found.value = graph_.value(entry);
    return found;
  }

  /// An x that is computed from another has both its own tangent and the one that reaches it.
  void add_tangent(Entry entry, const AnyValue& tangent) {
    AnyValue& total = duals_[entry].tangent;
    total = total ? formula(std::plus{}, total, tangent) : tangent;
  }

  void require_unwritten(Entry input) const {
    const auto write = writes_.find(input.node);
    if (write == writes_.end() || input.version < write->second.first) return;
    fail(graph_[input.node], " is read after ", graph_[write->second.second],
         " wrote it, and a write has no derivative");
  }

  /// Notes the writes of values that depend on an x, and returns whether this node does.
  bool varies(NodeId id) {
    const Node& node = graph_[id];
    const auto is_varying = [&](Entry input) { return varying_.contains(input.node); };
    if (std::ranges::none_of(node.inputs, is_varying)) return false;
    varying_.insert(id);
    for (int i = 0; i < node.port_count(); ++i) {
      if (!node.inputs[i] || node.access(i) != Port::Access::mutated) continue;
      writes_.try_emplace(node.inputs[i].node, node.inputs[i].version, id);
      varying_.insert(node.inputs[i].node);
    }
    return true;
  }

  void visit(NodeId id) {
    const Node& node = graph_[id];
    if (!varies(id)) return;
    Forward forward{node.op, {}, graph_.values(id), {}};
    for (const AnyValue& y : forward.outputs) forward.wants.push_back(wanted_.contains(y.entry()));
    if (std::ranges::count(forward.wants, true) == 0) return;

    std::vector<AnyValue> values;
    bool has_tangent = false;
    bool reads_other_nodes = false;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const Entry input = node.inputs[i];
      require_unwritten(input);
      Dual& each = forward.inputs.emplace_back(dual(input));
      if (i >= node.port_count() || node.access(i) == Port::Access::unread) each.tangent = {};
      has_tangent = has_tangent || static_cast<bool>(each.tangent);
      reads_other_nodes = reads_other_nodes || each.value.entry().node != input.node;
      values.push_back(each.value);
    }
    if (reads_other_nodes && can_repeat(graph_, node)) {
      Node copy = node;
      copy.name = graph_.unique_name(node.op, node.name);
      forward.outputs = graph_.values(graph_.copy_node(copy, values));
    }
    for (int i = 0; i < std::ssize(node.outputs); ++i) duals_[{id, i}].value = forward.outputs[i];
    if (has_tangent) differentiate(id, forward);
  }

  void differentiate(NodeId id, const Forward& forward) {
    const Node& node = graph_[id];
    require_extents(graph_, node);
    const NodeId first_added = graph_.size();
    const Graph::Scope scope(graph_, node.name + "_tangent");
    for (int i = 0; const auto& [value, tangent] : output_tangents(forward)) {
      duals_[{id, i}].value = value;
      if (tangent) add_tangent({id, i}, expand_to(tangent, value.shape()));
      ++i;
    }
    finish_rule(graph_, node, first_added);
  }

  Graph& graph_;
  NodeId first_;
  NodeId end_;
  std::set<Entry> wanted_;
  std::set<NodeId> varying_;
  std::map<Entry, Dual> duals_;
  /// For a variable, the first version that depends on an x, and the node that wrote it.
  std::map<NodeId, std::pair<int, NodeId>> writes_;
};

}  // namespace

std::vector<Dual> walk_forward(Graph& graph, const std::vector<AnyValue>& ys,
                               const std::vector<Dual>& xs, NodeId first) {
  return ForwardMode(graph, ys, first).run(ys, xs);
}

AnyValue full_tangent(const Dual& dual) {
  return dual.tangent ? dual.tangent : full(dual.value.graph(), dual.value.type(), 0);
}

}  // namespace tenon::detail
