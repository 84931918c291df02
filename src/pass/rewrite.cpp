/// The driver of rewrite rules. It replaces each match of a rule's pattern, until there is none.
/// `rewrite` applies the caller's rules, and `simplify` those of the graph's operators, such as:
///
///     %t = Transpose(%w)
///     %y = MatMul(%x, %t)    =>   %y = MatMul(%x, %w, transpose_b=true)
///
/// A match is refused if a node that it would remove has other readers, or if moving a read to the
/// place of the replacement would take it past a write.

#include "pass/rewrite.hpp"

#include <algorithm>
#include <unordered_set>

#include <tenon/graph/rebuild.hpp>
#include <tenon/pass/passes.hpp>

#include "graph/replay.hpp"
#include "ops/elementwise/half_note.hpp"
#include "pass/nested.hpp"

namespace tenon {
namespace {

/// Rules that still match after this many sweeps are taken to undo each other.
constexpr int max_sweeps = 100;

/// How often each value of the target graph is read. That includes the reads of source nodes that
/// have not been copied yet, and leaves out those of nodes that have been replaced.
class UseCounts {
 public:
  explicit UseCounts(const Graph& graph) : graph_(graph) {}

  int& operator[](Entry entry) {
    counts_.resize(graph_.entry_count());
    return counts_[graph_.entry_index(entry)];
  }

  void add_reads(NodeId reader) {
    for (const Entry input : graph_[reader].inputs) {
      if (input) ++(*this)[input];
    }
  }

  /// Subtracts the reads of a node that was replaced, and of all nodes that are dead as a result.
  void retire(NodeId node) {
    for (std::vector<NodeId> dead{node}; !dead.empty();) {
      const Node& reader = graph_[dead.back()];
      dead.pop_back();
      for (const Entry input : reader.inputs) {
        const bool unread = input && --(*this)[input] == 0;
        if (unread && graph_[input.node].outputs.size() == 1 && !graph_.is_pinned(input.node)) {
          dead.push_back(input.node);
        }
      }
    }
  }

 private:
  const Graph& graph_;
  std::vector<int> counts_;
};

/// Matches one rule's pattern at one node. It backtracks over the orders of commutative inputs.
class Matcher {
 public:
  Matcher(const Rule& rule, AnyValue root, UseCounts& uses, const std::vector<bool>& pinned)
      : rule_(rule), root_(root), graph_(root.graph()), uses_(uses), pinned_(pinned) {}

  std::optional<Match> run() { return solve({{&rule_.pattern, root_.entry()}}, {}); }

  /// The matched node that a new one stands for: one of the same operator, or else the root.
  const Node& model_for(const Node& added) const {
    for (const NodeId id : matched_) {
      if (&graph_[id].op.record() == &added.op.record()) return graph_[id];
    }
    return root_.node();
  }

 private:
  /// The parts of the pattern that are left, each with the value that it must match.
  using Goals = std::vector<std::pair<const Pattern*, Entry>>;
  struct Bindings {
    std::map<std::string, AnyValue, std::less<>> named;
    /// For each value that the rule would remove, how often the matched nodes read it.
    std::map<Entry, int> consumed;
    std::vector<NodeId> visited;
  };

  std::optional<Match> solve(Goals goals, Bindings found) {
    if (goals.empty()) return accept(std::move(found));
    const auto [pattern, read] = goals.back();
    goals.pop_back();
    const Entry entry{read.node, read.index};
    if (!pattern->name.empty()) {
      const auto known = found.named.try_emplace(pattern->name, graph_.value(entry)).first;
      if (known->second.entry() != entry) return std::nullopt;
    }
    if (pattern->must_be_constant && (!entry || !graph_[entry.node].is_constant))
      return std::nullopt;
    if (pattern->op == nullptr) return solve(std::move(goals), std::move(found));
    if (!entry || !graph_[entry.node].op.is(pattern->op) || !can_move(entry.node))
      return std::nullopt;

    if (!pattern->may_be_shared && entry != root_.entry()) found.consumed.try_emplace(entry);
    if (std::ranges::count(found.visited, entry.node) == 0) found.visited.push_back(entry.node);
    const Node& node = graph_[entry.node];
    std::vector<Entry> inputs = node.inputs;
    inputs.resize(std::max(inputs.size(), pattern->inputs.size()));
    for (int turn = node.op.sig().traits.commutative ? 2 : 1; turn > 0; --turn) {
      Goals next = goals;
      for (std::size_t i = 0; i < pattern->inputs.size(); ++i) {
        next.emplace_back(&pattern->inputs[i], inputs[i]);
      }
      if (auto match = solve(std::move(next), found)) return match;
      std::ranges::reverse(inputs);
    }
    return std::nullopt;
  }

  /// The replacement runs at the root's place, so no variable that the node read may have been
  /// written by then.
  bool can_move(NodeId id) const {
    return !pinned_[id] && std::ranges::all_of(graph_[id].inputs, [&](Entry input) {
      return input.version == graph_.version(input.node);
    });
  }

  std::optional<Match> accept(Bindings found) {
    for (const NodeId id : found.visited) {
      for (const Entry input : graph_[id].inputs) {
        if (const auto read = found.consumed.find(input); read != found.consumed.end())
          ++read->second;
      }
    }
    for (const auto& [entry, reads] : found.consumed) {
      if (uses_[entry] != reads) return std::nullopt;
    }
    matched_ = std::move(found.visited);
    Match match(root_, std::move(found.named));
    try {
      return !rule_.when || rule_.when(match) ? std::optional(std::move(match)) : std::nullopt;
    } catch (const NotKnown&) {
      return std::nullopt;
    }
  }

  const Rule& rule_;
  AnyValue root_;
  Graph& graph_;
  UseCounts& uses_;
  const std::vector<bool>& pinned_;
  std::vector<NodeId> matched_;
};

/// Copies a graph, and tries the rules on each node as soon as it is copied. Patterns thus see the
/// results of earlier rewrites, so a whole chain of rewrites takes only one sweep.
class Sweep {
 public:
  Sweep(const Graph& source, const std::vector<Rule>& rules)
      : source_(source), rules_(rules), source_uses_(detail::use_counts(source)) {}

  Graph run() {
    return rebuild(source_, [&](Graph& target, NodeId id, const std::vector<AnyValue>& inputs) {
      if (!uses_) uses_.emplace(target);
      return visit(target, *uses_, id, inputs);
    });
  }
  /// Null if no rule applied.
  const Rule* last_applied() const { return last_applied_; }

 private:
  std::vector<AnyValue> visit(Graph& target, UseCounts& uses, NodeId id,
                              const std::vector<AnyValue>& inputs) {
    const NodeId copy = target.copy_node(source_[id], inputs);
    pinned_.resize(target.size());
    pinned_[copy] = source_.is_pinned(id);
    std::vector<AnyValue> results = target.values(copy);
    const AnyValue replacement = results.size() == 1 ? replace(results[0], uses) : AnyValue();
    if (replacement) results[0] = replacement;
    for (int i = 0; i < std::ssize(results); ++i) {
      uses[results[i].entry()] += source_uses_[source_.entry_index({id, i})];
    }
    if (replacement) uses.retire(copy);
    return results;
  }

  /// Builds the replacement, or returns no value if that needs a size which is not known yet.
  static AnyValue apply(const Rule& rule, const Match& match) try {
    const AnyValue value = rule.replace(match);
    match.graph().refine(value.entry(), match.root().type());
    return value;
  } catch (const NotKnown&) {
    return {};
  }

  AnyValue replace(AnyValue root, UseCounts& uses) {
    Graph& target = root.graph();
    for (const Rule& rule : rules_) {
      if (!root.node().op.is(rule.pattern.op)) continue;
      Matcher matcher(rule, root, uses, pinned_);
      const std::optional<Match> match = matcher.run();
      if (!match) continue;
      const NodeId first = target.size();
      const AnyValue replacement =
          detail::within([&] { return detail::concat("rule ", rule.name, " at ", root.node()); },
                         [&] { return apply(rule, *match); });
      if (!replacement) continue;
      // A variable cannot stand for a value, since it may be written before that is read.
      if (replacement.node().op.is<Variable>() || replacement.entry() == root.entry()) continue;
      for (NodeId added = first; added < target.size(); ++added) {
        uses.add_reads(added);
        target.place(added, root.node().device);
        const std::string_view half = detail::half_note_of(matcher.model_for(target[added]));
        if (!half.empty()) target.annotate(added, detail::half_note, std::string(half));
      }
      last_applied_ = &rule;
      if (const GraphAttributes& notes = source_.attributes();
          notes.contains(detail::rule_listener)) {
        notes.get<detail::RuleListener>(detail::rule_listener)(rule);
      }
      return replacement;
    }
    return {};
  }

  const Graph& source_;
  const std::vector<Rule>& rules_;
  std::vector<int> source_uses_;
  std::optional<UseCounts> uses_;
  /// `is_pinned` for each node of the target, which gets its control edges too late to be asked.
  std::vector<bool> pinned_;
  const Rule* last_applied_ = nullptr;
};

/// Whether the operators at and before `entry` are those of the pattern, in any order of inputs.
/// Every match passes this test, which needs no copy of the graph.
bool has_operators_of(const Pattern& pattern, const Graph& graph, Entry entry) {
  if (!entry || !graph[entry.node].op.is(pattern.op)) return false;
  for (const Pattern& part : pattern.inputs) {
    const auto has_part = [&](Entry input) { return has_operators_of(part, graph, input); };
    if (part.op != nullptr && std::ranges::none_of(graph[entry.node].inputs, has_part))
      return false;
  }
  return true;
}

bool may_match(const std::vector<Rule>& rules, const Graph& graph) {
  return detail::any_node(graph, [&](NodeId id) {
    const auto starts_here = [&](const Rule& rule) {
      return has_operators_of(rule.pattern, graph, {id});
    };
    return std::ranges::any_of(rules, starts_here);
  });
}

template <class RulesFor>
Graph rewrite_until_stable(Graph graph, const RulesFor& rules_for) {
  for (int sweeps = 0;; ++sweeps) {
    const auto& rules = rules_for(graph);
    if (!may_match(rules, graph)) return graph;
    Sweep sweep(graph, rules);
    Graph rewritten = sweep.run();
    const Rule* applied = sweep.last_applied();
    if (applied == nullptr) return graph;
    require(sweeps < max_sweeps, "rule ", applied->name, " never stops matching");
    graph = prune(std::move(rewritten));
  }
}

std::vector<Rule> rules_of_operators(const Graph& graph) {
  std::vector<Rule> rules;
  std::unordered_set<const detail::OpRecord*> seen;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Op& op = graph[id].op;
    if (!seen.insert(&op.record()).second) continue;
    const auto* property = graph.registry().property<Rules>(op);
    for (const auto make : {op.record().rules, property != nullptr ? property->make : nullptr}) {
      if (make != nullptr) std::ranges::move(make(), std::back_inserter(rules));
    }
  }
  return rules;
}

}  // namespace

Graph passes::Rewrite::operator()(Graph graph) const {
  return rewrite_until_stable(detail::transform_subgraphs(std::move(graph), std::cref(*this)),
                              [&](const Graph& /*graph*/) -> const auto& { return rules; });
}

Graph passes::Simplify::operator()(Graph graph) const {
  return rewrite_until_stable(detail::transform_subgraphs(std::move(graph), *this),
                              rules_of_operators);
}

}  // namespace tenon
