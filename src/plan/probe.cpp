#include "plan/probe.hpp"

#include "core/size_table.hpp"
#include "op/body.hpp"
#include "op/lowering.hpp"

namespace tenon::detail {

RecycledVector<Call> probe_calls(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const auto has_example = [](const TensorType& type) {
    return type.dtype && example_of(type.shape);
  };
  const auto is_known = [&](Entry input) { return !input || has_example(graph.type(input)); };
  if (body_of(node.op, graph.registry()) != Body::engine ||
      !std::ranges::all_of(node.inputs, is_known) ||
      !std::ranges::all_of(node.outputs, has_example)) {
    return {};
  }
  int buffer = 0;
  const auto operand = [&](const TensorType& type) {
    return Operand{{.buffer = ++buffer}, type.element(), example_of(type.shape).value()};
  };
  RecycledVector<std::optional<Operand>> inputs;
  for (const Entry input : node.inputs) {
    inputs.emplace_back(operand(input ? graph.type(input) : TensorType{DType::f32, {}}));
    const Constant* constant = input ? graph[input.node].op.as<Constant>() : nullptr;
    if (constant != nullptr) inputs.back() = constant_operand(constant->value);
    if (!input) inputs.back().reset();
  }
  RecycledVector<Operand> outputs(node.outputs.size());
  std::ranges::transform(node.outputs, outputs.begin(), operand);

  RecycledVector<Call> calls;
  Scratch scratch(0);
  Lowering({}, {}, scratch, calls, graph.registry().limits()).lower(node.op, inputs, outputs);
  return calls;
}

}  // namespace tenon::detail
