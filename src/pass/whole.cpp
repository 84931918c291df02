#include "pass/whole.hpp"

#include <tenon/graph/rebuild.hpp>
#include <tenon/ops/normalisation.hpp>
#include <tenon/ops/structural.hpp>

#include "graph/infer.hpp"
#include "graph/open_sizes.hpp"
#include "graph/replay.hpp"
#include "graph/subgraphs.hpp"
#include "op/body.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/sequences/heads.hpp"
#include "pass/nested.hpp"

namespace tenon::detail {
namespace {

// Sizes that are open get the benefit of the doubt here, since a run asks again with its own. Those
// that do not fit are left to the composition, which says what is wrong with them.

bool may_broadcast(const Dim& own, const Dim& to) {
  return !own.known() || !to.known() || own.is(1) || own.is(to.size());
}

bool kernel_takes(const ops::Attention& op, const Ports& ports) {
  if (op.cap > 0 || ports.has_input(4)) return false;
  if (!ports.has_input(3)) return true;
  const Shape& mask = ports.input(3);
  const Shape query = by_heads(ports.input(0), op.heads);
  if (mask.rank() > 4) return false;
  for (int axis = -mask.rank(); axis < -1; ++axis) {
    if (!may_broadcast(mask[axis], query[axis])) return false;
  }
  const Dim& keys = ports.input(1)[-2];
  return mask.rank() == 0 || may_broadcast(mask[-1], keys) || mask[-1].size() < keys.size();
}

bool kernel_takes(const ops::RotaryEmbedding& op, const Ports& ports) {
  const Shape& x = ports.input(0);
  const Shape& table = ports.input(1);
  if (ports.has_input(3) || table.rank() != 3 || x.rank() < 3 || x.rank() > 4 || !x[-1].known() ||
      !table[2].known() || table[2].is(0)) {
    return false;
  }
  const std::int64_t rotated = 2 * table[2].size();
  const std::int64_t heads = x.rank() == 4 ? 1 : op.heads > 0 ? op.heads : x[2].size() / rotated;
  return heads > 0 && x[-1].size() % heads == 0 && rotated <= x[-1].size() / heads &&
         may_broadcast(table[0], x[0]) && may_broadcast(table[1], x[-2]);
}

bool are_flex_operands(const Ports& ports) {
  for (int i = 0; i < ports.input_count(); ++i) {
    const DType dtype = ports.input_type(i).element();
    if (!is_float(dtype) && dtype != DType::i64 && dtype != DType::boolean) return false;
  }
  return true;
}

bool kernel_takes_shapes(const Op& op, const Ports& ports) {
  if (score_formulas_of(op) != nullptr) return are_flex_operands(ports);
  if (const auto* softmax = op.as<ops::Softmax>()) {
    return is_last_axis(ports.input(0), softmax->axis);
  }
  if (const auto* norm = op.as<ops::LayerNorm>()) {
    const Shape& x = ports.input(0);
    return is_last_axis(x, norm->axis) &&
           (!x[-1].known() || x[-1].size() <= longest_normalised_row);
  }
  if (const auto* rotary = op.as<ops::RotaryEmbedding>()) return kernel_takes(*rotary, ports);
  if (const auto* attention = op.as<ops::Attention>()) return kernel_takes(*attention, ports);
  return kernel_takes(*op.as<PlannedAttention>(), ports);
}

bool kernel_takes(const Op& op, const Ports& ports, bool takes_halves) {
  if (!may_have_named_call(op) || !ports.inputs_have_ranks()) return false;
  for (int i = 0; i < ports.input_count(); ++i) {
    if (!ports.has_input(i)) continue;
    const TensorType& type = ports.input_type(i);
    const bool is_f32 = type.dtype == DType::f32 || (takes_halves && is_half(type));
    if (!type.dtype || (is_float(*type.dtype) && !is_f32)) return false;
  }
  return kernel_takes_shapes(op, ports);
}

bool is_composite(const Graph& graph, NodeId id) {
  return body_of(graph[id].op, graph.registry()) == Body::composition;
}

/// One whose sizes are still unknown must wait for a later fold.
bool is_whole_attention(const Graph& graph, NodeId id) {
  const auto has_sizes = [&](Entry input) {
    return !input || graph.type(input).shape.has_extents();
  };
  return graph[id].op.is<ops::Attention>() && is_composite(graph, id) &&
         std::ranges::all_of(graph[id].inputs, has_sizes) &&
         stays_whole(graph[id].op, graph.ports(id));
}

bool reads_other_outputs(const Graph& graph) {
  std::vector<int> uses;
  return any_node(graph, [&](NodeId id) {
    for (const auto& [name, nested] : subgraphs(graph[id].op)) {
      if (is_control_flow(graph[id].op) && reads_other_outputs(*nested)) return true;
    }
    if (!is_whole_attention(graph, id)) return false;
    if (uses.empty()) uses = use_counts(graph);
    const auto first = uses.begin() + graph.entry_index({id});
    return first[1] + first[2] + first[3] > 0;
  });
}

Graph without_other_outputs(Graph graph) {
  graph = transform_subgraphs(std::move(graph), without_other_outputs);
  const std::vector<int> uses = use_counts(graph);
  return rebuild(graph, [&](Graph& target, NodeId id, std::vector<AnyValue> inputs) {
    const Node& node = graph[id];
    if (!is_whole_attention(graph, id)) return target.values(target.copy_node(node, inputs));
    const Graph::Scope scope(target, node.name);
    const std::optional<Graph> parts =
        uses[graph.entry_index({id, 3})] > 0
            ? expand(node.op, graph.ports(id), graph.registry(), size_table_of(graph))
            : std::nullopt;
    const NodeId first = target.size();
    if (parts) std::erase_if(inputs, std::logical_not());
    std::vector<AnyValue> results = parts ? inline_graph(target, *parts, inputs)
                                          : target.values(target.copy_node(node, inputs));
    for (const int i : {1, 2}) {
      if (uses[graph.entry_index({id, i})] == 0) continue;
      // The Identity is a snapshot, in case the input is a variable.
      const AnyValue now = target.add(ops::Identity{}, inputs[i]);
      results[i] = split_heads(now, node.op.as<ops::Attention>()->key_heads);
    }
    for (NodeId added = first; added < target.size(); ++added) target.place(added, node.device);
    return results;
  });
}

}  // namespace

bool may_have_named_call(const Op& op) {
  return op.is<ops::Softmax>() || op.is<ops::LayerNorm>() || op.is<ops::RotaryEmbedding>() ||
         op.is<ops::Attention>() || op.is<PlannedAttention>() || score_formulas_of(op) != nullptr;
}

const ScoreFormulas* score_formulas_of(const Op& op) {
  if (const auto* forward = op.as<ops::FlexAttention>()) return forward;
  return op.as<ops::FlexAttentionGradient>();
}

bool works_on_rows(const Op& op) { return op.is<ops::Softmax>() || op.is<ops::LayerNorm>(); }

bool has_named_call(const Op& op, const Ports& ports) {
  return kernel_takes(op, ports, !works_on_rows(op));
}
bool stays_whole(const Op& op, const Ports& ports) { return kernel_takes(op, ports, true); }

Graph fold_around_whole(const Evaluator& evaluate, Graph graph, Keeps keeps) {
  graph = fold_with(evaluate, std::move(graph), keeps);
  if (!reads_other_outputs(graph)) return graph;
  return fold_with(evaluate, without_other_outputs(std::move(graph)), keeps);
}

Graph with_named_calls_only(Graph graph) {
  const auto must_expand = [&](NodeId id) {
    return is_composite(graph, id) && !has_named_call(graph[id].op, graph.ports(id));
  };
  if (any_node(graph, must_expand) || reads_other_outputs(graph)) {
    graph = fold_around_whole(nullptr, std::move(graph), has_named_call);
  }
  const std::vector<int> uses = use_counts(graph);
  // The scores are still read if a size that their expansion needs is not known.
  const auto is_planned = [&](NodeId id) {
    return is_whole_attention(graph, id) && uses[graph.entry_index({id, 3})] == 0;
  };
  if (!any_node(graph, is_planned)) return graph;
  return rebuild(graph, [&](Graph& target, NodeId id, const std::vector<AnyValue>& inputs) {
    if (!is_planned(id)) return target.values(target.copy_node(graph[id], inputs));
    Node node = graph[id];
    node.op = node.op.record().first_output_alone(node.op.descriptor());
    node.outputs.resize(1);
    std::vector<AnyValue> results = target.values(target.copy_node(node, inputs));
    results.resize(graph[id].outputs.size());
    return results;
  });
}

}  // namespace tenon::detail
