#include "graph/infer.hpp"

#include <algorithm>

#include "core/limits.hpp"
#include "graph/deferred.hpp"
#include "graph/open_sizes.hpp"
#include "graph/replay.hpp"
#include "graph/subgraphs.hpp"
#include "op/derived_inference.hpp"

namespace tenon::detail {
namespace {

void infer_composition(const Op& op, Inference& types, const Registry& registry) {
  const std::optional<Graph> parts = expand(op, types, registry);
  for (int i = 0; parts && i < types.output_count(); ++i) {
    const TensorType& type = parts->type(parts->outputs()[i].entry);
    types.refine_output_type(i, {type.dtype, type.shape});
  }
}

void infer_shapes(const Op& op, Inference& types, const Registry& registry) {
  const OpRecord& record = op.record();
  try {
    if (record.infer != nullptr) {
      record.infer(op.descriptor(), types);
    } else if (record.trace != nullptr) {
      infer_broadcast(types);
    } else if (record.compose != nullptr) {
      infer_composition(op, types, registry);
    }
  } catch (const NotKnown&) {  // NOLINT(bugprone-empty-catch): the rule has said all it can yet.
  }
  if (record.trace == nullptr) infer_mapped_axes(op, types);
}

std::string input_types(const Ports& ports) {
  std::string text;
  for (int i = 0; i < ports.input_count(); ++i) {
    text += concat(i > 0 ? ", " : "", ports.has_input(i) ? to_string(ports.input_type(i)) : "none");
  }
  return text.empty() ? "" : concat(ports.input_count() == 1 ? " (input " : " (inputs ", text, ")");
}

/// The analysis that `infer_graph` leaves: no rule has anything to add.
struct FixedPoint {};

bool has_nothing_to_learn(const Graph& graph) {
  const auto is_complete = [](const TensorType& type) {
    return type.dtype && type.shape.has_extents();
  };
  return graph.has_analysis<FixedPoint>() || !any_node(graph, [&](NodeId id) {
           return !std::ranges::all_of(graph[id].outputs, is_complete);
         });
}

/// Infers a node again only if one of its inputs or outputs has changed since the last time. That
/// matters most for a node with subgraphs, where needless repeats multiply with each level.
class IncrementalInference {
 public:
  explicit IncrementalInference(Graph& graph)
      : graph_(graph), changed_at_(graph.size()), inferred_at_(graph.size()) {}

  /// Returns whether anything was learnt.
  bool refine(NodeId id) {
    const Node& node = graph_[id];
    // Half of a model's nodes are its weights.
    if (node.op.is<Constant>() && node.outputs[0].is_static()) return false;
    const auto has_changed = [&](Entry in) {
      return in && changed_at_[in.node] >= inferred_at_[id];
    };
    // A deferred attribute may depend on the shape of any earlier tensor, so it is never current.
    const bool is_stale = node.op.deferred_count() > 0 || has_changed({id}) ||
                          std::ranges::any_of(node.inputs, has_changed);
    if (!is_stale) return false;
    inferred_at_[id] = ++clock_;
    const Inference types = infer_node(graph_, node);
    bool learnt = false;
    const auto note = [&](Entry entry, const TensorType& type) {
      if (!graph_.refine(entry, type)) return;
      changed_at_[entry.node] = clock_;
      learnt = true;
    };
    for (int i = 0; i < types.input_count(); ++i) {
      if (types.has_input(i)) note(node.inputs[i], types.input_type(i));
    }
    for (int i = 0; i < types.output_count(); ++i) note({id, i}, types.output_type(i));
    // What a node has just learnt itself would teach its subgraphs nothing, so it is up to date.
    if (learnt && !subgraphs(node.op).empty()) inferred_at_[id] = ++clock_;
    return learnt;
  }

 private:
  Graph& graph_;
  std::int64_t clock_ = 0;
  /// For each node, the clock when any of its outputs last changed, and when it was last inferred.
  std::vector<std::int64_t> changed_at_;
  std::vector<std::int64_t> inferred_at_;
};

}  // namespace

Inference ports_of(const Graph& graph, const Node& node) {
  RecycledVector<std::optional<TensorType>> inputs(node.port_count());
  for (int i = 0; i < node.port_count(); ++i) {
    if (node.inputs[i]) inputs[i] = graph.type(node.inputs[i]);
  }
  return {std::move(inputs), node.outputs};
}

Inference infer_types(const Op& op, Inference types, const Registry& registry) {
  try {
    infer_dtypes(op, types);
    infer_declared_shapes(op.sig(), types);
    if (op.deferred_count() > 0) return types;
    // An attribute that was deferred until now may change the number of ports.
    require(op.input_count().value_or(types.input_count()) == types.input_count() &&
                op.output_count() == types.output_count(),
            "its attributes ask for other numbers of inputs or outputs");
    infer_shapes(op, types, registry);
    for (int i = 0; i < types.output_count(); ++i) check_extent(registry.limits(), types.output(i));
  } catch (const Error& error) {
    fail(error.what(), input_types(types));
  }
  return types;
}

Inference infer_node(const Node& node, Inference types, const Registry& registry) {
  return within([&] { return to_string(node); },
                [&] { return infer_types(node.op, std::move(types), registry); });
}

Inference infer_node(const Graph& graph, const Node& node) {
  Inference types = ports_of(graph, node);
  if (node.op.deferred_count() == 0) return infer_node(node, std::move(types), graph.registry());

  const auto place = [&] { return to_string(node); };
  const Op op = within(place, [&] { return with_known_attributes(graph, node); });
  types = infer_node({op, node.name}, std::move(types), graph.registry());
  if (op.deferred_count() > 0) within(place, [&] { infer_deferred(graph, node, op, types); });
  return types;
}

void infer_graph(Graph& graph) {
  if (graph.has_analysis<FixedPoint>()) return;
  IncrementalInference nodes(graph);
  // A node comes after its inputs, so a forward sweep learns the most. The backward sweep carries
  // knowledge the other way, as from a layer to its weights.
  for (bool learnt = true; learnt;) {
    learnt = false;
    for (NodeId id = 0; id < graph.size(); ++id) learnt |= nodes.refine(id);
    for (NodeId id = graph.size() - 1; id >= 0; --id) learnt |= nodes.refine(id);
  }
  graph.attach(FixedPoint{});
}

std::optional<Graph> expand(const Op& op, const Ports& ports, const Registry& registry,
                            const std::shared_ptr<SizeTable>& sizes) {
  Graph parts(registry);
  set_size_table(parts, sizes);
  parts.reorder_automatically(false);
  std::vector<AnyValue> inputs(ports.input_count());
  for (int i = 0; i < ports.input_count(); ++i) {
    if (ports.has_input(i)) inputs[i] = parts.input(concat("input_", i), ports.input_type(i));
  }
  std::vector<AnyValue> outputs;
  try {
    op.record().compose(op.descriptor(), ports, inputs, outputs);
  } catch (const NotKnown&) {
    return std::nullopt;
  }
  require(std::ssize(outputs) == ports.output_count(), "its composition gives ", outputs.size(),
          " outputs, not ", ports.output_count());
  for (const AnyValue& output : outputs) parts.output("", output);
  return parts;
}

Subgraph specialise(const Subgraph& subgraph, const Ports& ports) {
  require(subgraph != nullptr, "a subgraph is missing");
  const std::vector<NodeId>& inputs = subgraph->inputs();
  const int first = ports.input_count() - static_cast<int>(inputs.size());
  require(first >= 0, "a subgraph takes ", inputs.size(), " inputs, but the node has ",
          ports.input_count());
  int port = first;
  const auto has_its_type = [&](NodeId id) {
    TensorType own = subgraph->type({id});
    const TensorType& given = ports.input_type(port++);
    return own.admits(given) && !own.refine(given);
  };
  if (std::ranges::all_of(inputs, has_its_type) && has_nothing_to_learn(*subgraph)) return subgraph;

  Graph graph = *subgraph;
  port = first;
  for (const NodeId id : inputs) graph.refine({id}, ports.input_type(port++));
  infer_graph(graph);
  return std::make_shared<const Graph>(std::move(graph));
}

Subgraph try_specialise(const Subgraph& subgraph, const Ports& ports) {
  try {
    return specialise(subgraph, ports);
  } catch (const Error&) {
    return nullptr;
  }
}

}  // namespace tenon::detail
