#include <numeric>

#include <tenon/train/lbfgs.hpp>

#include "train/lookup.hpp"
#include "train/parameters.hpp"
#include "train/postponed.hpp"

namespace tenon {

LbfgsResult minimise_lbfgs(Graph graph, const std::string& loss, const std::vector<Tensor>& inputs,
                           const LbfgsOptions& options) {
  graph = detail::settled(std::move(graph));
  const auto position =
      std::ranges::find(graph.outputs(), loss, &Graph::Output::name) - graph.outputs().begin();
  const auto [parameters, gradients] = detail::parameters_with_gradients(
      detail::output_named(graph, loss), options.parameters, options.recompute);
  std::vector<std::string> names;
  for (const AnyValue& parameter : parameters) names.push_back(parameter.node().name);
  for (const AnyValue& gradient : gradients) graph.output("", gradient);

  Context context(compile(std::move(graph), options.compile));
  NamedTensors start;
  for (const std::string& name : names) start[name] = context.variable(name);
  const auto objective = [&](const NamedTensors& variables) {
    context.reset();
    for (const auto& [name, value] : variables) context.set_variable(name, value);
    const std::vector<Tensor> outputs = context.run(inputs);
    const std::vector<double> terms = outputs[position].to_vector<double>();
    LossAndGradients found{std::accumulate(terms.begin(), terms.end(), 0.0), {}};
    auto gradient = outputs.end() - std::ssize(names);
    for (const std::string& name : names) found.gradients[name] = *gradient++;
    return found;
  };
  return minimise_lbfgs(objective, start, options);
}

}  // namespace tenon
