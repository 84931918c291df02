#include "plan/probe.hpp"

#include "op/body.hpp"
#include "op/lowering.hpp"

namespace tenon::detail {

std::vector<Call> probe_calls(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const auto is_static = [&](Entry input) { return !input || graph.type(input).is_static(); };
  if (body_of(node.op, graph.registry()) != Body::engine ||
      !std::ranges::all_of(node.inputs, is_static) ||
      !std::ranges::all_of(node.outputs, &TensorType::is_static)) {
    return {};
  }
  int buffer = 0;
  const auto operand = [&](const TensorType& type) {
    return Operand{{.buffer = ++buffer}, type.element(), type.shape.sizes()};
  };
  std::vector<std::optional<Operand>> inputs;
  for (const Entry input : node.inputs) {
    inputs.emplace_back(operand(input ? graph.type(input) : TensorType{DType::f32, {}}));
    const Constant* constant = input ? graph[input.node].op.as<Constant>() : nullptr;
    if (constant != nullptr) inputs.back() = constant_operand(constant->value);
    if (!input) inputs.back().reset();
  }
  std::vector<Operand> outputs(node.outputs.size());
  std::ranges::transform(node.outputs, outputs.begin(), operand);

  std::vector<Call> calls;
  Scratch scratch(0);
  Lowering({}, {}, scratch, calls, graph.registry().limits()).lower(node.op, inputs, outputs);
  return calls;
}

}  // namespace tenon::detail
