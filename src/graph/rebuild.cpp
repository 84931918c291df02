#include <tenon/graph/rebuild.hpp>

#include "graph/defaults.hpp"
#include "graph/replay.hpp"

namespace tenon {

Graph rebuild(const Graph& source, const Translate& translate) {
  Graph target = detail::blank_like(source);
  detail::rebuild_into<AnyValue>(
      target, source, std::identity{},
      [&](NodeId id, const std::vector<AnyValue>& inputs) { return translate(target, id, inputs); },
      std::identity{});
  return target;
}

namespace detail {

Tensor take_constant(Graph& spent, NodeId id) {
  Op& op = const_cast<Op&>(spent[id].op);
  const Tensor value = op.as<Constant>()->value;
  op = Constant{Tensor::borrow(value.dtype(), value.shape(), nullptr)};
  return value;
}

Graph blank_like(const Graph& source) {
  Graph target(source.registry());
  target.attributes() = source.attributes();
  // A pass may build the value of any constant into other nodes.
  forget_optional_inputs(target);
  target.reorder_automatically(false);
  return target;
}

void finish_like(Graph& target, const Graph& source, const std::vector<AnyValue>& outputs) {
  for (std::size_t i = 0; i < outputs.size(); ++i)
    target.output(source.outputs()[i].name, outputs[i]);
  target.reorder_automatically(source.reorders_automatically());
}

NodeId add_like(Graph& target, const Node& model, const std::vector<AnyValue>& inputs,
                const std::vector<TensorType>& outputs) {
  const NodeId id = target.add_node(model.op, inputs, model.name);
  for (int i = 0; i < std::ssize(outputs); ++i) target.refine({id, i}, outputs[i]);
  for (const auto& [key, text] : model.annotations) target.annotate(id, key, text);
  target.place(id, model.device);
  return id;
}

std::vector<AnyValue> inline_graph(Graph& target, const Graph& parts,
                                   const std::vector<AnyValue>& arguments) {
  const std::vector<AnyValue> inputs(arguments.end() - std::ssize(parts.inputs()), arguments.end());
  return replay(parts, target, inputs, [&](NodeId id, const std::vector<AnyValue>& values) {
    Node node = parts[id];
    node.name = target.unique_name(node.op, node.name);
    return target.values(target.copy_node(node, values));
  });
}

std::vector<int> use_counts(const Graph& graph) {
  std::vector<int> uses(graph.entry_count());
  for (NodeId id = 0; id < graph.size(); ++id) {
    for (const Entry input : graph[id].inputs) {
      if (input) ++uses[graph.entry_index(input)];
    }
  }
  for (const Graph::Output& output : graph.outputs()) ++uses[graph.entry_index(output.entry)];
  return uses;
}

void ControlCarrier::translated(NodeId id, NodeId first) {
  if (!source_.is_pinned(id)) return;
  std::vector<NodeId> awaited;
  for (const NodeId earlier : source_[id].after) {
    const std::vector<NodeId>& stand_ins = stand_ins_[earlier];
    awaited.insert(awaited.end(), stand_ins.begin(), stand_ins.end());
  }
  std::vector<NodeId> parts;
  for (NodeId part = first; part < target_.size(); ++part) {
    if (target_[part].is_leaf()) continue;
    parts.push_back(part);
    for (const NodeId earlier : awaited) target_.control_edge(earlier, part);
  }
  stand_ins_[id] = parts.empty() ? awaited : parts;
}

}  // namespace detail
}  // namespace tenon
