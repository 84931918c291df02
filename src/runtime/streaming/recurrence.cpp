/// Streams a recurrent layer, which starts each block from the states that ended the last:
///
///     %y, %last = Recurrent(%x, %w, %r)      %first = position > 0 ? %state : 0
///                                        =>  %y, %last = Recurrent(%x, %w, %r, state=%first)
///                                            Assign(%state, %last)

#include <tenon/ops/recurrent.hpp>

#include "graph/replay.hpp"
#include "op/attributes.hpp"
#include "ops/elementwise/formula.hpp"
#include "runtime/streaming/signal.hpp"

namespace tenon::detail {
namespace {

/// The state's, which the memory's follows.
constexpr int first_state_port = 4;
constexpr int lengths_port = 6;
constexpr int batch_axis = 1;

/// For a layer that runs across something else, such as frequency, at each step of the signal.
Signals with_signal_as_batch(BlockBuilder& block, const Node& node, const Signals& inputs) {
  for (int i = 1; i < std::ssize(inputs); ++i) {
    if (!inputs[i].value) continue;
    const bool is_state = i >= first_state_port && i < lengths_port;
    const int axis = is_state ? batch_axis : (i == lengths_port ? 0 : -1);
    require(inputs[i].axis == axis, "its input ", i, " does not run along ",
            in_quotes(block.options.axis), " as others do");
  }
  Signals outputs;
  for (const AnyValue& value : block.add(node, node.op, values_of(inputs))) {
    outputs.push_back(inputs[0]);
    outputs.back().value = value;
    outputs.back().lead.reset();
  }
  return outputs;
}

}  // namespace

Graph widen_recurrences(Graph graph) {
  const auto is_half_layer = [&](NodeId id) {
    return graph[id].op.is<ops::Recurrent>() && is_half(graph[id].outputs[0]);
  };
  if (!any_node(graph, is_half_layer)) return graph;
  Graph target = blank_like(graph);
  const auto widen = [&](NodeId id, std::vector<AnyValue> inputs) {
    if (!is_half_layer(id)) return target.values(target.copy_node(graph[id], inputs));
    // Folding computes an explicit Cast however large the weights are.
    for (AnyValue& input : inputs) {
      if (input && is_half(input.type())) input = target.add<float>(ops::Cast{}, input);
    }
    std::vector<AnyValue> outputs = target.values(add_like(target, graph[id], inputs, {}));
    for (AnyValue& output : outputs) output = cast(output, graph[id].outputs[0].element());
    return outputs;
  };
  rebuild_into<AnyValue>(target, graph, std::identity(), widen, std::identity());
  return target;
}

Signals stream_recurrence(BlockBuilder& block, const Node& node, const Signals& inputs) {
  const Signal& x = inputs[0];
  if (x.axis == batch_axis) return with_signal_as_batch(block, node, inputs);
  require(x.axis == 0 && std::ranges::count_if(inputs, &Signal::flows) == 1,
          "only its steps or its batch may run along ", in_quotes(block.options.axis));
  require(node.op.as<ops::Recurrent>()->direction == ops::Recurrent::Direction::forward,
          "it runs backwards, so the model is not causal");
  std::vector<AnyValue> arguments = values_of(inputs);
  require(std::ssize(arguments) <= lengths_port || !arguments[lengths_port],
          "it is given lengths, but a stream's sequences have no end");
  arguments.resize(std::max<std::size_t>(arguments.size(), lengths_port));

  // The states can start afresh only at the start of a block.
  require(x.shift <= 0, "it reads what precedes the signal");
  const std::int64_t least_block = block.options.is_open ? x.rate : block.most_steps(x);
  require(x.shift % least_block == 0, "its input starts late, at step ", -x.shift,
          ", and that is not a multiple of the ", least_block, " that it takes at a time");
  const std::int64_t start = -x.shift / x.rate;
  block.recurrence_start = std::max(block.recurrence_start.value_or(0), start);

  Graph& g = block.target;
  const auto resumed = [start](Traced kept, Traced first, Traced position) {
    return math::where(position > start, kept, first);
  };
  std::vector<AnyValue> variables;
  for (std::size_t i = 1; i < node.outputs.size(); ++i) {
    const DType dtype = x.value.dtype();
    const Shape shape{1, x.value.shape()[batch_axis], arguments[2].shape()[2]};
    const std::string name = g.unique_name(Variable{}, node.name + (i == 1 ? "/state" : "/memory"));
    variables.push_back(g.variable(name, TensorType{dtype, shape}));
    AnyValue& first = arguments[first_state_port + i - 1];
    first = formula(resumed, variables.back(), first ? first : g.constant(Tensor(dtype, {})),
                    block.position);
  }

  const std::vector<AnyValue> results = block.add(node, node.op, arguments);
  Signals outputs{x};
  outputs[0].value = results[0];
  outputs[0].lead.reset();
  const std::string complaint =
      concat(node, ": its last state depends on all steps, so the model is not causal");
  for (std::size_t i = 1; i < results.size(); ++i) {
    g.add(ops::Assign{}, variables[i - 1], results[i]);
    outputs.push_back(
        {.value = results[i], .tail = x.tail, .complaint = x.tail > 0 ? x.complaint : complaint});
  }
  return outputs;
}

}  // namespace tenon::detail
