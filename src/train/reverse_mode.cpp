#include "train/reverse_mode.hpp"

#include <map>
#include <set>

#include "graph/replay.hpp"
#include "graph/subgraphs.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/movement/open_sizes.hpp"
#include "pass/nested.hpp"
#include "train/mirror.hpp"
#include "train/rules.hpp"

namespace tenon::detail {
namespace {

/// A value, whichever version of a variable it is read as.
Entry unversioned(Entry entry) { return {entry.node, entry.index}; }

/// A weight that many layers share gets a term from each. Added in a tree, their rounding error
/// grows with the logarithm of their number, not with the number.
AnyValue pairwise_sum(std::span<const AnyValue> terms) {
  if (terms.size() == 1) return terms[0];
  const std::size_t half = (terms.size() + 1) / 2;
  const AnyValue first = pairwise_sum(terms.first(half));
  return formula(std::plus{}, first, pairwise_sum(terms.subspan(half)));
}

class ReverseMode {
 public:
  ReverseMode(Graph& graph, const std::vector<AnyValue>& xs, const GradientOptions& options,
              const Sweep& sweep)
      : graph_(graph),
        first_(sweep.first),
        end_(graph.size()),
        options_(options),
        saves_memory_(sweep.saves_memory || options.recompute.automatic) {
    for (const AnyValue& x : sweep.stops) stops_.insert(x.entry().node);
    for (const AnyValue& x : xs) active_.insert(x.entry());
    for (NodeId id = first_; id < end_; ++id) spread_activity(id);
  }

  std::vector<AnyValue> run(const std::vector<AnyValue>& ys, const std::vector<AnyValue>& xs) {
    Mirror mirror(graph_, options_.recompute, ys);
    for (std::size_t i = 0; i < ys.size(); ++i) {
      if (!options_.heads[i]) continue;
      const Entry y = ys[i].entry();
      contribute({y.node, y.index, graph_.version(y.node)}, options_.heads[i]);
    }
    for (NodeId id = end_ - 1; id >= first_; --id) {
      try {
        visit(id, mirror);
      } catch (const NotKnown& error) {
        throw NotKnown(concat(graph_[id], ": ", error.what()));
      } catch (const Error& error) {
        throw_within(graph_[id], error);
      }
    }
    std::vector<AnyValue> results;
    results.reserve(xs.size());
    for (const AnyValue& x : xs) results.push_back(total(x.entry()));
    return results;
  }

 private:
  /// Whether it depends on an x, perhaps by way of a write.
  bool is_active(Entry input) const {
    return active_.contains(unversioned(input)) || tainting_write(input) != nullptr;
  }

  const Node* tainting_write(Entry input) const {
    const auto found = tainted_.find(input.node);
    if (found == tainted_.end() || input.version < found->second.first) return nullptr;
    return &graph_[found->second.second];
  }

  void spread_activity(NodeId id) {
    const Node& node = graph_[id];
    bool any = false;
    for (int i = 0; i < node.port_count(); ++i) {
      any = any || (node.access(i) != Port::Access::unread && is_active(node.inputs[i]));
    }
    if (!any) return;
    for (int i = 0; i < std::ssize(node.outputs); ++i) {
      if (is_differentiable(node.outputs[i])) active_.insert({id, i});
    }
    for (int i = 0; i < node.port_count(); ++i) {
      if (node.inputs[i] && node.access(i) == Port::Access::mutated) {
        tainted_.try_emplace(node.inputs[i].node, node.inputs[i].version, id);
      }
    }
  }

  void contribute(Entry entry, const AnyValue& gradient) {
    if (const Node* write = tainting_write(entry)) {
      fail("it reads ", graph_[entry.node], " after ", *write,
           " wrote it, and a write has no gradient");
    }
    if (!active_.contains(unversioned(entry))) return;
    require(versions_.try_emplace(entry.node, entry.version).first->second == entry.version,
            graph_[entry.node],
            " is read both before and after a write, so it has no one gradient");
    contributions_[unversioned(entry)].push_back(gradient);
  }

  /// Empty if nothing has been contributed.
  AnyValue total(Entry entry) {
    const auto found = contributions_.find(entry);
    if (found == contributions_.end()) return {};
    std::vector<AnyValue>& terms = found->second;
    if (terms.size() > 1 && options_.sum) {
      for (AnyValue& term : terms) term = expand_to(term, graph_.type(entry).shape);
      terms = {options_.sum(terms)};
    }
    terms = {pairwise_sum(terms)};
    return terms[0];
  }

  void visit(NodeId id, Mirror& mirror) {
    const Node& node = graph_[id];
    const auto next = contributions_.lower_bound({id});
    if (node.is_leaf() || next == contributions_.end() || next->first.node != id) return;
    if (stops_.contains(id)) return;

    std::vector<Backward::Input> inputs;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const Entry input = node.inputs[i];
      const bool is_wanted = input && node.access(i) != Port::Access::unread &&
                             is_differentiable(graph_.type(input)) && is_active(input);
      inputs.push_back({graph_.value(input), is_wanted});
    }
    if (std::ranges::none_of(inputs, &Backward::Input::is_wanted)) return;
    require_extents(graph_, node);
    for (Backward::Input& input : inputs) input.value = mirror.value(input.value.entry());
    mirror.follow_inputs(id);
    std::vector<Backward::Output> outputs(node.outputs.size());
    for (int i = 0; i < std::ssize(outputs); ++i) outputs[i].value = mirror.value({id, i});

    const NodeId first_added = graph_.size();
    const Graph::Scope scope(graph_, node.name + "_backward");
    for (int i = 0; i < std::ssize(outputs); ++i) {
      outputs[i].gradient = total({id, i});
      outputs[i].has_gradient = static_cast<bool>(outputs[i].gradient);
    }
    const auto& is_chosen = options_.recompute.nodes;
    const std::vector<AnyValue> gradients = input_gradients(
        node.op, inputs, std::move(outputs), saves_memory_ || (is_chosen && is_chosen(node)));
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].is_wanted && gradients[i]) contribute(node.inputs[i], gradients[i]);
    }
    finish_rule(graph_, node, first_added);
  }

  Graph& graph_;
  NodeId first_;
  NodeId end_;
  const GradientOptions& options_;
  bool saves_memory_;
  std::set<NodeId> stops_;
  std::set<Entry> active_;
  /// For a variable, the first version that depends on an x, and the node that wrote it.
  std::map<NodeId, std::pair<int, NodeId>> tainted_;
  std::map<Entry, std::vector<AnyValue>> contributions_;
  /// The version of each variable that the contributions are for.
  std::map<NodeId, int> versions_;
};

template <class Follows>
std::vector<bool> ancestors_by(const Graph& graph, const std::vector<AnyValue>& values,
                               const Follows& follows) {
  std::vector<bool> found(graph.size());
  for (const AnyValue& value : values) found[value.entry().node] = true;
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph[id];
    for (int i = 0; found[id] && i < std::ssize(node.inputs); ++i) {
      if (node.inputs[i] && follows(node, i)) found[node.inputs[i].node] = true;
    }
  }
  return found;
}

}  // namespace

std::vector<bool> ancestors(const Graph& graph, const std::vector<AnyValue>& values) {
  return ancestors_by(graph, values, [](const Node& /*node*/, int /*input*/) { return true; });
}

std::vector<bool> reached_by_gradient(const Graph& graph, const std::vector<AnyValue>& values,
                                      bool to_learn) {
  return ancestors_by(graph, values, [&](const Node& node, int i) {
    return i < node.port_count() && node.access(i) != Port::Access::unread &&
           !node.op.is<ops::StopGradient>() && is_differentiable(graph.type(node.inputs[i])) &&
           !(to_learn && node.op.sig().input(i).is_statistic);
  });
}

bool is_pure(const Node& node) {
  if (!node.has_effects() || node.op.is<ReadSizes>()) return true;
  if (!is_control_flow(node.op) || node.op.sig().traits.impure) return false;
  return std::ranges::none_of(subgraphs(node.op), [](const auto& held) {
    const Graph& nested = *held.second;
    return any_node(nested, [&](NodeId id) { return !is_pure(nested[id]); });
  });
}

bool can_repeat(const Graph& graph, const Node& node) {
  const auto is_current = [&](Entry input) { return input.version == graph.version(input.node); };
  return !node.has_effects() && std::ranges::all_of(node.inputs, is_current);
}

void require_extents(const Graph& graph, const Node& node) {
  const auto check = [](const TensorType& type) {
    if (!type.shape.has_extents()) throw NotKnown(concat("shape ", type.shape, " is not known"));
  };
  for (const Entry input : node.inputs) {
    if (input) check(graph.type(input));
  }
  std::ranges::for_each(node.outputs, check);
}

void finish_rule(Graph& graph, const Node& node, NodeId first_added) {
  for (const Entry input : node.inputs) {
    if (input.version == graph.version(input.node)) continue;
    const bool is_read_again = graph.readers({input.node}).back().node >= first_added;
    require(!is_read_again, graph[input.node],
            " has been written since; let this node read an Identity of it");
  }
  for (NodeId added = first_added; added < graph.size(); ++added) {
    const auto* copy = graph[added].op.as<ops::Copy>();
    graph.place(added, copy != nullptr ? copy->device : node.device);
  }
}

void check_differentiable(const std::vector<AnyValue>& values, const AnyValue& peer) {
  for (const AnyValue& value : values) {
    require(static_cast<bool>(value), "a gradient was asked for with an empty value");
    require(&value.graph() == &peer.graph(), "a value of another graph cannot be used here");
    require(is_differentiable(value.type()), value.node(), " gives ", value.type(),
            ", which has no gradient");
  }
}

std::vector<AnyValue> walk_back(Graph& graph, const std::vector<AnyValue>& ys,
                                const std::vector<AnyValue>& xs, const GradientOptions& options,
                                const Sweep& sweep) {
  return ReverseMode(graph, xs, options, sweep).run(ys, xs);
}

}  // namespace tenon::detail
