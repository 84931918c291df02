#include <tenon/ops/structural.hpp>
#include <tenon/runtime/stream.hpp>

#include "graph/replay.hpp"
#include "op/attributes.hpp"
#include "runtime/streaming/causal.hpp"

namespace tenon {

Graph passes::InBlocks::operator()(Graph graph) const {
  require(block > 0, "a block must have at least one step, got ", block);
  graph = detail::prepare_for_blocks(std::move(graph), {cpu({.threads = 1})});
  const std::int64_t stride = detail::stride_of(graph, axis);
  detail::check_whole_frames(block, stride);
  return detail::for_blocks(graph, {axis, stride, block / stride}).graph;
}

Graph passes::FeedingBack::operator()(const Graph& graph) const {
  const auto fed = std::ranges::find(graph.outputs(), output, &Graph::Output::name);
  require(fed != graph.outputs().end(), "there is no output named ", detail::in_quotes(output));
  Graph target = detail::blank_like(graph);
  AnyValue state;
  std::vector<AnyValue> inputs;
  for (const NodeId id : graph.inputs()) {
    if (graph[id].name == input) {
      const TensorType& type = graph.type({id});
      require(type.is_static(), "input ", detail::in_quotes(input), " is ", type,
              ", but feeding it back needs every size");
      state = target.variable(input, type);
      // An output that is the variable itself would give its next value.
      inputs.push_back(target.add(ops::Identity{}, state));
    } else {
      inputs.push_back(target.value({target.copy_node(graph[id], {})}));
    }
  }
  require(static_cast<bool>(state), "there is no input named ", detail::in_quotes(input));

  const std::vector<AnyValue> outputs =
      detail::replay(graph, target, inputs, [&](NodeId id, const std::vector<AnyValue>& given) {
        return target.values(target.copy_node(graph[id], given));
      });
  const auto position = fed - graph.outputs().begin();
  target.add_node(ops::Assign{}, {state, outputs[position]}, output);
  for (int i = 0; i < std::ssize(outputs); ++i) {
    if (i != position) target.output(graph.outputs()[i].name, outputs[i]);
  }
  target.reorder_automatically(graph.reorders_automatically());
  return target;
}

}  // namespace tenon
