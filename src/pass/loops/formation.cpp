/// Forms loop programs from the nodes of a graph:
///
/// - A LoopProgram takes in the formulas before and after it, and drops outputs that nothing reads.
/// - A reduction takes in all that makes its input, if that is far larger than its sources. So a
///   sum over all pairs, spelled with broadcasting, stores no pairs.
/// - A Loop whose body is formulas and reductions becomes a scan.

#include "pass/loops/formation.hpp"

#include <numeric>
#include <set>

#include <tenon/graph/rebuild.hpp>
#include <tenon/pass/passes.hpp>

#include "graph/replay.hpp"
#include "ops/loops/inlining.hpp"
#include "ops/movement/open_sizes.hpp"
#include "pass/nested.hpp"

namespace tenon::detail::loops {
namespace {

/// A value is *inflated* if it has this many elements, and this many times those of any tensor that
/// it is made from.
constexpr double least_inflated = 1 << 18;
constexpr double least_inflation = 32;
/// What an open size counts as. Asking for its value would add a guard.
constexpr double typical_size = 1024;

double weight_of(const Shape& shape) {
  double elements = 1;
  for (const Dim& dim : shape)
    elements *= dim.known() ? static_cast<double>(dim.size()) : typical_size;
  return elements;
}

std::vector<int> read_outputs(const Graph& graph, const std::vector<int>& uses, NodeId id) {
  std::vector<int> outputs;
  for (int i = 0; i < std::ssize(graph[id].outputs); ++i) {
    if (uses[graph.entry_index({id, i})] > 0) outputs.push_back(i);
  }
  return outputs;
}

class LoopFormation {
 public:
  explicit LoopFormation(const Graph& graph)
      : graph_(graph),
        uses_(use_counts(graph)),
        can_move_(graph.size()),
        is_inlined_(graph.size()),
        is_root_(graph.size()) {
    for (NodeId id = 0; id < graph.size(); ++id) {
      if (is_program(id)) programs_.emplace(id, program_of(graph[id].op));
      can_move_[id] = is_movable(graph, id) &&
                      (is_program(id) ? is_expression(programs_.at(id)) : is_expression(graph, id));
      is_root_[id] = steps_as_scan(graph, id).has_value() ||
                     (is_program(id) && !graph.is_pinned(id) &&
                      read_outputs(graph, uses_, id).size() < graph[id].outputs.size());
    }
    find_pair_sums();
    make_roots_of_readers();
    find_neighbours();
  }

  bool has_work() const { return std::ranges::count(is_root_, true) > 0; }

  Graph run() const { return with_programs(graph_, is_root_, is_inlined_); }

 private:
  /// One whose sizes are known, which they are unless a user has deferred them.
  bool is_program(NodeId id) const {
    const Node& node = graph_[id];
    return node.op.record().tag == &type_tag<ops::LoopProgram> &&
           (node.op.deferred_count() == 0 || graph_[node.inputs.back().node].op.is<Sizes>()) &&
           std::ranges::all_of(node.inputs,
                               [&](Entry input) { return graph_.type(input).shape.has_extents(); });
  }

  double weight(Entry entry) const { return weight_of(graph_.type(entry).shape); }

  /// Inflated values that touch each other are inlined together or not at all: if one of them must
  /// exist, `tile` has to see them all.
  void find_pair_sums() {
    std::vector<double> sources(graph_.size());
    std::vector<bool> is_inflated(graph_.size());
    std::vector<NodeId> group(graph_.size());
    std::iota(group.begin(), group.end(), 0);
    const auto leader = [&](NodeId id) {
      while (group[id] != id) id = group[id] = group[group[id]];
      return id;
    };
    const auto can_join = [&](NodeId id) { return can_move_[id] && !is_program(id); };
    std::vector<NodeId> must_exist;
    for (const Graph::Output& output : graph_.outputs()) must_exist.push_back(output.entry.node);
    const auto take_in = [&](NodeId id, Entry input) {
      sources[id] =
          std::max(sources[id], is_inflated[input.node] ? sources[input.node] : weight(input));
      if (is_inflated[input.node]) group[leader(input.node)] = leader(id);
    };
    for (NodeId id = 0; id < graph_.size(); ++id) {
      for (const Entry input : graph_[id].inputs) {
        if (can_join(id)) take_in(id, input);
      }
      is_inflated[id] =
          can_join(id) && weight({id}) >= std::max(least_inflated, least_inflation * sources[id]);
      for (const Entry input : graph_[id].inputs) {
        const bool dissolves =
            input && (is_inflated[id] || (can_join(id) && weight({id}) < weight(input)));
        if (input && !dissolves) must_exist.push_back(input.node);
      }
    }
    std::set<NodeId> refused;
    for (const NodeId id : must_exist) {
      if (is_inflated[id]) refused.insert(leader(id));
    }
    for (NodeId id = 0; id < graph_.size(); ++id)
      is_inlined_[id] = is_inflated[id] && !refused.contains(leader(id));
  }

  void make_roots_of_readers() {
    const auto is_inlined = [&](Entry input) { return input && is_inlined_[input.node]; };
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (!is_inlined_[id] && std::ranges::any_of(graph_[id].inputs, is_inlined))
        is_root_[id] = true;
    }
  }

  /// Whether the reader takes each element of the value once, and nothing else takes any.
  bool feeds_only(Entry value, NodeId reader) const {
    const std::vector<Entry>& inputs = graph_[reader].inputs;
    if (!value || !can_move_[value.node] || graph_[value.node].device != graph_[reader].device ||
        std::ranges::count(inputs, value) != uses_[graph_.entry_index(value)]) {
      return false;
    }
    if (!is_program(reader))
      return can_move_[reader] && graph_[reader].op.record().trace != nullptr &&
             same_sizes(graph_.type(value).shape, graph_.type({reader}).shape);
    const Program& p = programs_.at(reader);
    std::set<Ids> positions;
    for (Id id = 0; id < p.value_count(); ++id) {
      if (p[id].kind != Value::Kind::read) continue;
      const Array& array = p.arrays[p.array_of(id)];
      if (array.role != Array::Role::input || inputs[array.port] != value) continue;
      const auto count = [&](Id position) {
        return p[position].kind == Value::Kind::index ? p.count_of(position) : none;
      };
      if (!std::ranges::equal(p[id].arguments, array.shape, {}, count)) return false;
      positions.insert(p[id].arguments);
    }
    return positions.size() == 1 && !graph_.is_pinned(reader);
  }

  void find_neighbours() {
    std::vector<bool> has_loops = is_root_;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const auto follows_loops = [&](Entry input) {
        return feeds_only(input, id) && has_loops[input.node] && !is_inlined_[input.node];
      };
      has_loops[id] =
          has_loops[id] || is_program(id) || std::ranges::any_of(graph_[id].inputs, follows_loops);
    }
    for (NodeId id = graph_.size() - 1; id >= 0; --id) {
      for (const Entry input : graph_[id].inputs) {
        // Loops inside loops would be computed again for each block of the outer ones.
        if (!has_loops[id] || !feeds_only(input, id)) continue;
        const bool is_formula = graph_[input.node].op.record().trace != nullptr;
        if (has_loops[input.node] ? is_program(id) : !is_formula) continue;
        is_inlined_[input.node] = has_loops[input.node] = is_root_[id] = true;
      }
    }
    for (NodeId id = 0; id < graph_.size(); ++id) is_root_[id] = is_root_[id] && !is_inlined_[id];
  }

  const Graph& graph_;
  std::vector<int> uses_;
  std::map<NodeId, Program> programs_;
  /// It is an expression, which may be computed later than it stands.
  std::vector<bool> can_move_;
  std::vector<bool> is_inlined_;
  /// It becomes a LoopProgram.
  std::vector<bool> is_root_;
};

Graph formed(Graph graph) {
  // A program may become an expression by losing outputs.
  for (int round = 0; round < 2; ++round) {
    const LoopFormation formation(graph);
    if (!formation.has_work()) break;
    graph = prune(formation.run());
  }
  return transform_subgraphs(std::move(graph), formed);
}

}  // namespace

bool is_movable(const Graph& graph, NodeId id) {
  const auto is_written = [&](Entry input) { return input && graph.version(input.node) > 0; };
  return !graph.is_pinned(id) && std::ranges::none_of(graph[id].inputs, is_written);
}

Graph with_programs(const Graph& graph, const std::vector<bool>& is_root,
                    const std::vector<bool>& is_inlined) {
  const std::vector<int> uses = use_counts(graph);
  std::map<Entry, AnyValue> values;
  return rebuild(graph, [&](Graph& target, NodeId id, const std::vector<AnyValue>& inputs) {
    for (std::size_t i = 0; i < inputs.size(); ++i) values[graph[id].inputs[i]] = inputs[i];
    const std::vector<int> outputs = read_outputs(graph, uses, id);
    const auto copy = [&] { return target.values(target.copy_node(graph[id], inputs)); };
    if (!is_root[id] || outputs.empty()) return copy();
    Inliner inliner(graph, is_inlined);
    inliner.compute(id, outputs);
    if (std::ssize(inliner.sizes) > Ints::capacity()) return copy();
    std::vector<AnyValue> operands;
    for (const Inliner::Source& source : inliner.sources) {
      const auto* entry = std::get_if<Entry>(&source);
      operands.push_back(entry != nullptr ? values.at(*entry)
                                          : target.constant(std::get<Tensor>(source)));
    }
    std::vector<TensorType> types;
    for (const int output : outputs) types.push_back(graph[id].outputs[output]);
    const std::vector<AnyValue> made =
        add_program(target, std::move(inliner.program), operands, types, inliner.sizes);
    target.rename(made[0].entry().node, graph[id].name);
    target.place(made[0].entry().node, graph[id].device);
    std::vector<AnyValue> results(graph[id].outputs.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) results[outputs[i]] = made[i];
    return results;
  });
}

}  // namespace tenon::detail::loops

namespace tenon {

Graph ops::LoopProgram::form(Graph graph) { return detail::loops::formed(std::move(graph)); }

}  // namespace tenon
