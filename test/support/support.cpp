#include "support/support.hpp"

#include <tenon/ops/structural.hpp>

#include "kit/compare.hpp"

namespace tenon::test {

Value<float> weights(Graph& g, const Ints& shape) {
  return g.constant<float>(Tensor::random(DType::f32, shape, 1000 + g.size(), 0.3));
}

Tensors random_inputs(const Graph& g) {
  Tensors inputs;
  for (const NodeId id : g.inputs()) {
    inputs.push_back(
        Tensor::random(g.type({id}).element(), g.type({id}).shape.sizes(), inputs.size()));
  }
  return inputs;
}

Tensors run(const Graph& g, const Tensors& inputs, const CompileOptions& options) {
  return Context(compile(g, options)).run(inputs);
}

Tensors run_reference(const Graph& g, const Tensors& inputs) {
  return run(g, inputs, {cpu({1, Isa::portable}), false});
}

void check_close(const Tensors& actual, const Tensors& expected, double tolerance) {
  REQUIRE_NOTHROW(detail::kit::require_close(actual, expected, {tolerance}));
}

void check_equivalent(const Graph& original, const Graph& changed) {
  const Tensors inputs = random_inputs(original);
  check_close(Context((infer | plan_memory | lower(cpu()))(changed)).run(inputs),
              run_reference(original, inputs));
}

std::string outline(const Graph& g) {
  std::vector<std::string> steps;
  for (const NodeId id : g.order()) {
    if (const auto* fused = g[id].op.as<ops::Fused>()) {
      std::ranges::replace(steps.emplace_back(outline(*fused->body)), ' ', '+');
    } else if (const auto* branch = g[id].op.as<ops::If>()) {
      steps.push_back("If{" + outline(*branch->then_branch) + "|" + outline(*branch->else_branch) +
                      "}");
    } else if (!g[id].is_leaf()) {
      steps.emplace_back(g[id].op.name());
    }
  }
  return detail::join(steps, " ");
}

}  // namespace tenon::test
