#include "runtime/split.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include <tenon/ops/control.hpp>

#include "graph/replay.hpp"
#include "ops/elementwise/formula.hpp"
#include "pass/nested.hpp"
#include "runtime/plan.hpp"
#include "runtime/stages.hpp"

namespace tenon::detail {
namespace {

/// The graph for inputs of these types, reading constants in place of those that have values.
Graph bind_inputs(const Graph& source, const std::vector<TensorType>& types,
                  const std::vector<Tensor>& values) {
  Graph target = blank_like(source);
  std::size_t next = 0;
  rebuild_into<AnyValue>(
      target, source,
      [&](AnyValue input) {
        const std::size_t i = next++;
        target.refine(input.entry(), types[i]);
        return values[i] ? target.constant(values[i]) : input;
      },
      [&](NodeId id, const auto& inputs) {
        return target.values(target.copy_node(source[id], inputs));
      },
      std::identity{});
  return target;
}

/// For each node, whether it and all before it handle only lists of sizes and the like.
std::vector<bool> shape_arithmetic(const Graph& graph) {
  const auto is_sizes = [](const TensorType& type) {
    return type.is_static() && is_integer(type.element()) &&
           type.shape.element_count() <= std::int64_t{2} * max_rank;
  };
  std::vector<bool> found(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    found[id] =
        std::ranges::all_of(graph[id].outputs, is_sizes) &&
        std::ranges::all_of(graph[id].inputs, [&](Entry in) { return !in || found[in.node]; });
  }
  return found;
}

/// For each input, whether it is an attribute, a term of one, or the condition of a branch that
/// cannot be planned. Other data is never compiled for: it seldom has the same values twice.
std::vector<bool> deciding_inputs(const Graph& graph) {
  const std::vector<bool> is_arithmetic = shape_arithmetic(graph);
  std::vector<bool> decides(graph.size());
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph[id];
    const int first = decides[id] && is_arithmetic[id] ? 0 : node.port_count();
    for (int i = first; i < std::ssize(node.inputs); ++i) {
      if (node.inputs[i]) decides[node.inputs[i].node] = true;
    }
    if (node.op.is<ops::If>() && !can_be_planned(graph, id)) {
      const NodeId condition = node.inputs[0].node;
      if (graph[condition].op.is<Input>()) decides[condition] = true;
    }
  }
  std::vector<bool> result;
  for (const NodeId id : graph.inputs()) result.push_back(decides[id]);
  return result;
}

/// Some nodes of a graph, as a graph of their own.
struct Piece {
  Graph graph;
  /// What its inputs stand for.
  std::vector<Entry> arguments{};

  Piece(const Graph& whole, const std::vector<bool>& members,
        const std::vector<Graph::Output>& outputs)
      : graph(blank_like(whole)) {
    std::map<NodeId, NodeId> copies;
    std::map<Entry, AnyValue> passed;
    const auto value = [&](Entry entry) -> AnyValue {
      if (!entry) return {};
      const Node& source = whole[entry.node];
      if (source.is_leaf() && !source.op.is<Input>() && !copies.contains(entry.node)) {
        copies[entry.node] = graph.copy_node(source, {});
      }
      if (copies.contains(entry.node)) return graph.value({copies[entry.node], entry.index});
      if (!passed.contains(entry)) {
        passed[entry] = graph.input(concat(source.name, ":", arguments.size()), whole.type(entry));
        arguments.push_back(entry);
      }
      return passed[entry];
    };
    for (const NodeId id : whole.order()) {
      if (!members[id] || whole[id].is_leaf()) continue;
      std::vector<AnyValue> inputs;
      for (const Entry input : whole[id].inputs) inputs.push_back(value(input));
      copies[id] = graph.copy_node(whole[id], inputs);
      for (const NodeId earlier : whole[id].after) {
        if (members[earlier]) graph.control_edge(copies[earlier], copies[id]);
      }
    }
    for (const auto& [name, entry] : outputs) graph.output(name, value(entry));
  }
};

class Splitter {
 public:
  Splitter(const Graph& graph, const CompileOptions& options) : graph_(graph), options_(options) {
    for (const NodeId id : graph.inputs()) number({id});
  }

  /// Nothing if no node can run.
  std::optional<Segment> run() && {
    std::vector<bool> is_ready(graph_.size());
    std::optional<NodeId> loop;
    for (const NodeId id : graph_.order()) {
      const Node& node = graph_[id];
      const bool can_start =
          std::ranges::all_of(node.inputs, [&](Entry in) { return !in || is_ready[in.node]; }) &&
          std::ranges::all_of(node.after, [&](NodeId earlier) { return is_ready[earlier]; });
      is_ready[id] = can_start && can_be_planned(graph_, id);
      if (can_start && !is_ready[id] && !loop && node.op.is<ops::Loop>()) loop = id;
    }
    bool has_work = false;
    for (NodeId id = graph_.size() - 1; id >= 0; --id) {
      // An implicit cast goes with its readers, so that the cut neither rounds a value nor passes
      // half weights in f32.
      const auto runs_now = [&](Graph::Reader by) { return is_ready[by.node] || by.node == loop; };
      if (is_implicit_cast(graph_, graph_[id]) && !graph_.is_pinned(id)) {
        is_ready[id] = is_ready[id] && std::ranges::any_of(graph_.readers({id}), runs_now);
      }
      has_work = has_work || (is_ready[id] && !graph_[id].is_leaf());
    }
    if (!has_work && !loop) return std::nullopt;
    for (const NodeId id : graph_.variables()) {
      require(graph_.version(id) == 0, graph_[id],
              ": a graph whose sizes depend on data cannot write to a variable");
    }

    if (!has_work) is_ready[*loop] = true;
    std::vector<bool> is_left = is_ready;
    is_left.flip();
    Piece rest(graph_, is_left, graph_.outputs());
    if (has_work) {
      start_with_program(is_ready, rest.arguments);
    } else {
      start_with_loop(*loop);
    }
    for (const Entry entry : rest.arguments) segment_.rest_arguments.push_back(number(entry));
    segment_.rest = std::make_shared<const Pending>(Pending{std::move(rest.graph)});
    return std::move(segment_);
  }

 private:
  int number(Entry entry) {
    return numbers_.try_emplace(entry, static_cast<int>(numbers_.size())).first->second;
  }

  void start_with_program(const std::vector<bool>& nodes, const std::vector<Entry>& needed) {
    std::vector<Graph::Output> outputs;
    for (const Entry entry : needed) {
      if (numbers_.contains(entry)) continue;
      number(entry);
      outputs.push_back({graph_[entry.node].name, entry});
    }
    Piece first(graph_, nodes, outputs);
    for (const Entry entry : first.arguments) segment_.arguments.push_back(number(entry));
    segment_.program = compile_folded(std::move(first.graph), options_);
  }

  void start_with_loop(NodeId id) {
    const Node& node = graph_[id];
    for (const Entry input : node.inputs) {
      if (!numbers_.contains(input)) segment_.constants.push_back(value_of(graph_[input.node]));
      segment_.arguments.push_back(number(input));
    }
    for (int i = 0; i < std::ssize(node.outputs); ++i) number({id, i});
    segment_.loop = {node,
                     std::make_shared<const Pending>(Pending{*node.op.as<ops::Loop>()->body})};
  }

  /// Of a constant, or of a variable that nothing writes.
  static Tensor value_of(const Node& leaf) {
    if (const auto* constant = leaf.op.as<Constant>()) return constant->value;
    const Tensor& initial = leaf.op.as<Variable>()->initial;
    return initial ? initial : Tensor(leaf.outputs[0].element(), leaf.outputs[0].shape.sizes());
  }

  const Graph& graph_;
  const CompileOptions& options_;
  std::map<Entry, int> numbers_;
  Segment segment_;
};

}  // namespace

Segment first_segment(const Pending& pending, const std::vector<TensorType>& types,
                      const std::vector<Tensor>& values, const CompileOptions& options) {
  const bool is_ready = pending.is_folded && can_be_planned(pending.graph);
  Graph graph =
      is_ready ? pending.graph : folded(bind_inputs(pending.graph, types, values), options);
  std::vector<int> all(types.size());
  std::iota(all.begin(), all.end(), 0);

  if (!can_be_planned(graph)) {
    // Knowing such inputs may leave nothing to cut.
    if (std::vector<bool> needed = deciding_inputs(graph); std::ranges::count(needed, true) > 0) {
      for (std::size_t i = 0; i < values.size(); ++i)
        needed[i] = needed[i] || pending.needs_value[i];
      return {.rest = std::make_shared<const Pending>(Pending{std::move(graph), std::move(needed)}),
              .rest_arguments = all};
    }
    if (std::optional<Segment> first = Splitter(graph, options).run()) return *std::move(first);
  }
  Program program = compile_folded(std::move(graph), options);
  if (std::ranges::count(pending.needs_value, true) > 0) {
    const auto plan = std::make_shared<Plan>(program.plan());
    plan->fixed_inputs = values;
    program = Program(plan);
  }
  return {.program = std::move(program), .arguments = all};
}

}  // namespace tenon::detail
