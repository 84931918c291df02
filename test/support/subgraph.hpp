#pragma once

#include <tenon/graph/graph.hpp>

namespace tenon::test {

using Values = std::vector<AnyValue>;

/// A graph of `count` untyped inputs, as a model file has for what `repeat` does not write:
/// branches, scans, and loops that stop on their data or whose values grow.
inline Subgraph subgraph(int count, const std::function<Values(Graph&, const Values&)>& build) {
  Graph g;
  Values inputs(count);
  for (int i = 0; i < count; ++i) inputs[i] = g.input(std::to_string(i), {});
  for (const AnyValue& output : build(g, inputs)) g.output("", output);
  return std::make_shared<const Graph>(std::move(g));
}

inline AnyValue always(Graph& g) { return g.constant(Tensor::scalar(true)); }

}  // namespace tenon::test
