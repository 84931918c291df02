/// The laws on an operator's first and second derivatives.

#include "kit/differences.hpp"
#include "kit/laws.hpp"

namespace tenon::detail::kit {
namespace {

bool has_continuous(const Tensors& tensors) {
  return std::ranges::any_of(tensors, is_continuous, &Tensor::dtype);
}

/// Returns the graph of gradients, or nothing if an operator on the way has no gradient.
std::optional<Graph> try_gradients(const Graph& graph) {
  try {
    return gradients_of(graph);
  } catch (const Unsupported&) {
    return std::nullopt;
  }
}

void compare_with_double(const Trial& trial, const Graph& backward) {
  const Invocation wide = trial.invocation.retyped(trial.typing.widened());
  const Tensors expected = run(gradients_of(wide.graph()), wide.inputs, reference_options());
  const Tolerance tolerance{10 * trial.tolerance.relative, trial.tolerance.floor};
  for (const auto* backends : {&trial.fixture.cpus, &trial.fixture.options.backends}) {
    for (const Backend& backend : *backends) {
      const Tensors actual = run(backward, trial.invocation.inputs, {backend});
      within([&] { return concat("on ", backend, ", against double precision"); },
             [&] { require_close(actual, converted_like(expected, actual), tolerance); });
    }
  }
}

}  // namespace

bool can_differentiate(const Trial& trial) {
  const auto is_coarse = [](DType dtype) { return rounding_of(dtype) > rounding_of(DType::f32); };
  return has_continuous(trial.invocation.inputs) && has_continuous(trial.expected) &&
         std::ranges::none_of(trial.invocation.inputs, is_coarse, &Tensor::dtype) &&
         std::ranges::none_of(trial.expected, is_coarse, &Tensor::dtype) &&
         !trial.graph[trial.node()].has_effects() && all_finite(trial.expected);
}

bool check_gradient(const Trial& trial) {
  if (!can_differentiate(trial)) return false;
  const std::optional<Graph> backward = try_gradients(trial.graph);
  if (!backward) return false;
  if (trial.typing == trial.typing.widened()) {
    require_differences(trial.graph, trial.invocation.inputs, trial.fixture.options.slack,
                        trial.tolerance.floor);
  } else {
    compare_with_double(trial, *backward);
  }
  return true;
}

bool check_second_gradient(const Trial& trial) {
  if (!can_differentiate(trial) || trial.typing != trial.typing.widened()) return false;
  const std::optional<Graph> backward = try_gradients(trial.graph);
  if (!backward || !try_gradients(*backward)) return false;
  require_differences(*backward, trial.invocation.inputs, trial.fixture.options.slack,
                      trial.tolerance.floor);
  return true;
}

}  // namespace tenon::detail::kit
