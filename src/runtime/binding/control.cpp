#include "runtime/binding/control.hpp"

#include <utility>

#include "graph/infer.hpp"
#include "graph/open_sizes.hpp"
#include "graph/replay.hpp"
#include "runtime/stages.hpp"

namespace tenon::detail {
namespace {

/// Runs a body on the last of the arguments, and makes its results the instruction's.
void call_body(const Invocation& caller, Activation& body, std::span<const Operand> arguments) {
  const std::size_t count = body.plan().inputs.size();
  for (std::size_t i = 0; i < count; ++i) give(body, i, caller.frame(), arguments.last(count)[i]);
  run_body(caller, body,
           [&](std::size_t i, const Extent& extent) { return caller.output(i, extent); });
}

Control bind_branch(const ControlNode& node, Binding& binding) {
  const Address condition = node.operands.input(0).address;
  require(node.operands.input(0).size() == 1, "the condition must have one element");
  binding.waits = node.instruction.memory != host_memory && !condition.constant;
  RecycledVector<Operand> arguments;
  for (const Operand& input : node.operands.inputs()) arguments.push_back(as_argument(input));
  return [=, workspace = node.workspace_for(node.instruction.bodies)](Invocation& caller) {
    Activation& branch = caller.body(caller.read<bool>(condition) ? 0 : 1, workspace);
    require(branch.plan().failure.empty(), "the branch that was taken: ", branch.plan().failure);
    call_body(caller, branch, arguments);
  };
}

/// The operator's parts for these operands. It has an input for each that is not a constant.
Graph parts_of(const ControlNode& node) {
  const Registry& registry = node.target.registry;
  Graph graph(registry);
  graph.reorder_automatically(false);
  std::vector<std::optional<TensorType>> types(node.operands.input_count());
  std::vector<AnyValue> arguments;
  for (int i = 0; i < node.operands.input_count(); ++i) {
    if (!node.operands.has_input(i)) continue;
    const auto& [address, dtype, shape, strides] = node.operands.input(i);
    types[i] = {dtype, shape};
    arguments.push_back(
        address.constant
            ? graph.constant(Tensor::borrow(dtype, shape, address.constant.get() + address.offset,
                                            address.constant))
            : graph.input(concat("input_", i), {dtype, shape}));
  }
  std::vector<TensorType> results;
  for (const Place& output : node.instruction.outputs) results.push_back({output.type.dtype});
  const Inference ports = infer_types(node.op, {std::move(types), std::move(results)}, registry);

  const auto sizes = std::make_shared<SizeTable>();
  const std::optional<Graph> parts = expand(node.op, ports, registry, sizes);
  if (!parts) fail("it needs a size that depends on the data of its inputs");
  if (sizes->symbol_count() > 0) set_size_table(graph, sizes);
  for (const AnyValue& result : inline_graph(graph, *parts, arguments)) graph.output("", result);
  return graph;
}

Control bind_expansion(const ControlNode& node, Binding& binding) {
  // Compiling makes far more than a pool should keep.
  const Recycling off(nullptr);
  require(node.target.plan_parts != nullptr,
          "it must be compiled for these sizes, which takes the passes; load the plan with a "
          "registry, or save it with fixed sizes");
  binding.expansion = node.target.plan_parts(node);
  RecycledVector<Operand> arguments;
  for (int i = 0; i < node.operands.input_count(); ++i) {
    if (node.operands.has_input(i) && !node.operands.input(i).address.constant) {
      arguments.push_back(node.operands.input(i));
    }
  }
  return [=, workspace = node.workspace_for({&binding.expansion, 1})](Invocation& caller) {
    call_body(caller, caller.body(0, workspace), arguments);
  };
}

}  // namespace

std::shared_ptr<const Plan> plan_composite(const ControlNode& node) {
  return plan_parts(parts_of(node), node.target, node.instruction.device);
}

RecycledVector<std::int64_t> ControlNode::workspace_for(
    std::span<const std::shared_ptr<const Plan>> plans) const {
  RecycledVector<std::int64_t> offsets;
  for (std::size_t memory = 0; memory < arenas.size(); ++memory) {
    std::int64_t bytes = 0;
    for (const auto& plan : plans) bytes = std::max(bytes, plan->memories[memory].bytes());
    offsets.push_back(arenas[memory].allocate(bytes).offset);
  }
  return offsets;
}

Operand as_argument(const Operand& operand) {
  return operand.address.constant ? Operand{{}, operand.dtype, operand.shape} : operand;
}

void give(Activation& body, std::size_t input, std::byte* data, DType dtype, const Ints& shape) {
  body.set_extent(input, dtype, shape);
  body.address(body.plan().inputs[input].place) = data;
}

Step StepBuilder::take() {
  RecycledVector<Step> steps;
  for (const Call& call : std::exchange(calls_, {}))
    steps.push_back(engines_.prepare(call, scratch_));
  return in_sequence(std::move(steps));
}

void bind_control(const ControlNode& node, Binding& binding) {
  switch (node.instruction.kind) {
    case PlanInstruction::Kind::branch: binding.control = bind_branch(node, binding); break;
    case PlanInstruction::Kind::loop: binding.control = bind_loop(node, binding); break;
    case PlanInstruction::Kind::tiles: binding.control = bind_tiles(node); break;
    default: binding.control = bind_expansion(node, binding);
  }
}

}  // namespace tenon::detail
