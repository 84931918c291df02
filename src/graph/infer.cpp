#include "graph/infer.hpp"

#include <algorithm>

#include "core/limits.hpp"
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
  infer_declared_shapes(op.sig(), types);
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

/// Infers a node again only if a tensor around it has changed. That matters most for a node with
/// subgraphs, since the repeats multiply with the depth.
class Refinement {
 public:
  explicit Refinement(Graph& graph)
      : graph_(graph), changed_at_(graph.size()), inferred_at_(graph.size()) {}

  /// Returns whether anything was learnt.
  bool refine(NodeId id) {
    const Node& node = graph_[id];
    const auto is_news = [&](Entry in) { return in && changed_at_[in.node] >= inferred_at_[id]; };
    if (!is_news({id}) && std::ranges::none_of(node.inputs, is_news)) return false;
    inferred_at_[id] = ++clock_;
    const Inference types = infer_node(node, ports_of(graph_, node), graph_.registry());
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
    // Its subgraphs learn nothing from its outputs.
    if (learnt && !subgraphs(node.op).empty()) inferred_at_[id] = ++clock_;
    return learnt;
  }

 private:
  Graph& graph_;
  std::int64_t clock_ = 0;
  /// By node: when any of its outputs last changed.
  std::vector<std::int64_t> changed_at_;
  std::vector<std::int64_t> inferred_at_;
};

}  // namespace

Inference ports_of(const Graph& graph, const Node& node) {
  std::vector<std::optional<TensorType>> inputs(node.port_count());
  for (int i = 0; i < node.port_count(); ++i) {
    if (node.inputs[i]) inputs[i] = graph.type(node.inputs[i]);
  }
  return {std::move(inputs), node.outputs};
}

Inference infer_node(const Node& node, Inference types, const Registry& registry) {
  try {
    infer_dtypes(node.op, types);
    if (node.op.deferred_count() > 0) return types;
    // Attributes that were deferred have not been compared with the node yet.
    require(node.op.input_count().value_or(types.input_count()) == types.input_count() &&
                node.op.output_count() == types.output_count(),
            "its attributes ask for other numbers of inputs or outputs");
    infer_shapes(node.op, types, registry);
    for (int i = 0; i < types.output_count(); ++i) check_extent(registry.limits(), types.output(i));
  } catch (const Error& error) {
    fail(node, ": ", error.what(), input_types(types));
  }
  return types;
}

void infer_graph(Graph& graph) {
  Refinement nodes(graph);
  // Ids already follow the data, so most is learnt going forwards.
  for (bool learnt = true; learnt;) {
    learnt = false;
    for (NodeId id = 0; id < graph.size(); ++id) learnt |= nodes.refine(id);
    for (NodeId id = graph.size() - 1; id >= 0; --id) learnt |= nodes.refine(id);
  }
}

std::optional<Graph> expand(const Op& op, const Ports& ports, const Registry& registry) {
  Graph parts(registry);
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

Graph specialise(const Subgraph& subgraph, const Ports& ports) {
  require(subgraph != nullptr, "a subgraph is missing");
  Graph graph = *subgraph;
  int input = ports.input_count() - static_cast<int>(graph.inputs().size());
  require(input >= 0, "a subgraph takes ", graph.inputs().size(), " inputs, but the node has ",
          ports.input_count());
  for (const NodeId id : graph.inputs()) graph.refine({id}, ports.input_type(input++));
  infer_graph(graph);
  return graph;
}

std::optional<Graph> try_specialise(const Subgraph& subgraph, const Ports& ports) {
  try {
    return specialise(subgraph, ports);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace tenon::detail
