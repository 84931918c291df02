#include "kit/differences.hpp"

#include <cmath>

#include <tenon/ops/operators.hpp>
#include <tenon/ops/reduction.hpp>
#include <tenon/ops/structural.hpp>
#include <tenon/train/gradient.hpp>

#include "graph/replay.hpp"

namespace tenon::detail::kit {
namespace {

Tensor perturbed(const Tensor& from, const Tensor& direction, double distance) {
  std::vector<c128> values = from.to_vector<c128>();
  const auto steps = direction.to_vector<c128>();
  for (std::size_t i = 0; i < values.size(); ++i) values[i] += distance * steps[i];
  return Tensor::of(from.shape(), values).cast(from.dtype());
}

/// Adds `source` to `g`, on new inputs, and returns the weighted sum of its outputs.
AnyValue weighted_sum(Graph& g, const Graph& source) {
  std::vector<AnyValue> inputs;
  for (const NodeId id : source.inputs()) {
    inputs.push_back(g.input(source[id].name, source.type({id})));
  }
  AnyValue total = g.constant(Tensor::scalar(0.0));
  std::uint64_t seed = 200;
  for (const AnyValue& y : inline_graph(g, source, inputs)) {
    if (!is_continuous(y.dtype())) continue;
    const AnyValue weights = g.constant(Tensor::random(y.dtype(), y.shape().sizes(), ++seed));
    const AnyValue sum = g.add(ops::ReduceSum{.keep_dims = false}, y * weights);
    total = total + g.add<double>(ops::Cast{}, sum);
  }
  return total;
}

bool is_in_double(const Graph& graph) {
  const auto is_wide = [&](Entry entry) {
    const DType dtype = graph.type(entry).element();
    return !is_continuous(dtype) || real_type(dtype) == DType::f64;
  };
  return std::ranges::all_of(graph.inputs(), [&](NodeId id) { return is_wide({id}); }) &&
         std::ranges::all_of(graph.outputs(), is_wide, &Graph::Output::entry);
}

}  // namespace

double dot(const Tensor& a, const Tensor& b) {
  const auto x = a.to_vector<c128>();
  const auto y = b.to_vector<c128>();
  double sum = 0;
  for (std::size_t i = 0; i < x.size(); ++i) sum += (x[i] * std::conj(y[i])).real();
  return sum;
}

Graph gradients_of(const Graph& graph) {
  Graph g = blank_like(graph);
  const AnyValue total = weighted_sum(g, graph);
  std::vector<AnyValue> xs;
  for (const NodeId id : g.inputs()) {
    if (is_continuous(g.type({id}).element())) xs.push_back(g.value({id}));
  }
  for (const AnyValue& each : gradients({total}, xs, {.allow_unused = true})) g.output("", each);
  return g;
}

void require_differences(const Graph& graph, const Tensors& inputs, double slack, double floor) {
  const bool is_double = is_in_double(graph);
  const double step = is_double ? 1e-6 : 2e-3;
  const double tolerance = slack * (is_double ? 1e-6 : 2e-3);

  const Graph backward = gradients_of(graph);
  const Tensors found = run(backward, inputs, {cpu({.threads = 1})});
  within([] { return "optimised against plain"; },
         [&] {
           require_close(found, run(backward, inputs, reference_options()),
                         {slack * (is_double ? 1e-9 : 1e-4), floor});
         });

  Graph summed = blank_like(graph);
  summed.output("total", weighted_sum(summed, graph));
  Context forward(compile(summed, reference_options()));
  const double here = forward.run(inputs)[0].values<double>()[0];
  for (std::size_t i = 0, output = 0; i < inputs.size(); ++i) {
    if (!is_continuous(inputs[i].dtype())) continue;
    const std::string& name = graph[graph.inputs()[i]].name;
    const Tensor& gradient = found[output++];
    require(gradient.type() == inputs[i].type(), "the gradient of ", name, " is ", gradient.type());
    const double scale = 1 + std::abs(here) * 1e-2 + std::sqrt(dot(gradient, gradient));
    for (const int seed : {101, 102, 103}) {
      const Tensor direction = Tensor::random(gradient.dtype(), gradient.shape(), seed);
      const auto slope_to = [&](double distance) {
        Tensors changed = inputs;
        changed[i] = perturbed(inputs[i], direction, distance);
        return (forward.run(changed)[0].values<double>()[0] - here) / distance;
      };
      const double ahead = slope_to(step);
      const double behind = slope_to(-step);
      const double slope = (ahead + behind) / 2;
      // The long steps of single precision cross kinks, which make the two slopes differ.
      const double kink_allowance = is_double ? 0 : std::abs(ahead - behind);
      const double claimed = dot(gradient, direction);
      require(std::abs(claimed - slope) <= tolerance * scale + kink_allowance, "the gradient of ",
              name, " gives a slope of ", claimed, ", but differences give ", slope);
    }
  }
}

}  // namespace tenon::detail::kit
