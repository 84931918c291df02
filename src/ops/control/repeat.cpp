#include <tenon/graph/repeat.hpp>
#include <tenon/ops/shaping.hpp>

#include "ops/control/capture.hpp"
#include "ops/movement/open_sizes.hpp"

namespace tenon {
namespace {

/// The limit of the Loop, and the first size of its stacks.
std::pair<AnyValue, Dim> limit_of(Graph& graph, const StepCount& count) {
  if (!count.value) {
    require(!count.size.is_constant() || count.size >= 0, "a loop cannot take ", count.size,
            " steps");
    return {detail::size_value(graph, count.size), max(count.size, 0)};
  }
  require(is_integer(count.value.dtype()), count.value.node(), " gives ", count.value.dtype(),
          ", but a number of steps is an integer");
  const AnyValue limit = cast(count.value, DType::i64);
  const auto* constant = limit.node().op.as<Constant>();
  if (constant == nullptr || constant->value.size() != 1) return {limit, Dim()};
  return {limit, std::max<std::int64_t>(constant->value.values<std::int64_t>()[0], 0)};
}

}  // namespace

Value<std::int64_t> length(const AnyValue& x) {
  Graph& graph = x.graph();
  const bool has_extent = x.shape().has_rank() && x.shape()[0].has_extent();
  return (has_extent ? detail::size_value(graph, x.shape()[0].extent())
                     : graph.add(ops::Reshape{}, graph.add(ops::ShapeOf{0, 1}, x)))
      .as<std::int64_t>();
}

std::vector<AnyValue> repeat(const StepCount& count, const std::vector<AnyValue>& state,
                             const StepFunction& step) {
  require(!state.empty(), "repeat needs a state");
  Graph& graph = state[0].graph();
  const auto [limit, steps] = limit_of(graph, count);
  const AnyValue always = graph.constant(Tensor::scalar(true));

  const AnyValue number = detail::add_parameter(graph, {DType::i64, Shape()});
  std::vector<AnyValue> parameters;
  parameters.reserve(state.size() + 1);
  for (const AnyValue& value : state) {
    parameters.push_back(detail::add_parameter(graph, value.type()));
  }
  std::vector<AnyValue> results = step(parameters, number.as<std::int64_t>());
  for (NodeId id = number.entry().node; id < graph.size(); ++id) {
    require(!graph[id].has_effects(), graph[id], " has effects, so it cannot be part of a step; ",
            "carry what it writes in the state, and draw random numbers for all steps ahead");
  }
  require(results.size() >= state.size(), "the step returns ", results.size(),
          " values for a state of ", state.size());

  std::vector<TensorType> types;
  for (std::size_t i = 0; i < results.size(); ++i) {
    require(static_cast<bool>(results[i]), "the step returns an empty value");
    if (i >= state.size()) {
      types.push_back({results[i].type().dtype, Shape{steps} + results[i].shape()});
      continue;
    }
    if (state[i].type().layout.defined()) {
      results[i] = graph.reorder(results[i], state[i].type().layout);
    }
    require(state[i].type().admits(results[i].type()), "value ", i, " of the state is ",
            state[i].type(), ", but the step makes it ", results[i].type());
    types.push_back(state[i].type());
  }
  parameters.insert(parameters.begin(), number);
  results.insert(results.begin(), always);
  auto [body, captured] = detail::closure_of(parameters, results);

  std::vector<AnyValue> inputs{always, limit};
  inputs.insert(inputs.end(), state.begin(), state.end());
  inputs.insert(inputs.end(), captured.begin(), captured.end());
  const ops::Loop loop{std::make_shared<const Graph>(std::move(body)),
                       static_cast<int>(state.size())};
  const NodeId id = graph.add_node(loop, inputs);
  for (int i = 0; i < std::ssize(types); ++i) graph.refine({id, i}, types[i]);
  return graph.values(id);
}

}  // namespace tenon
