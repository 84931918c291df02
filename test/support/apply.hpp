#pragma once

/// One operator on tensors, without a graph in sight.

#include <tenon/train/gradient.hpp>

#include "support/support.hpp"

namespace tenon::test {

inline Tensor integers(const Ints& shape, const std::vector<std::int64_t>& values) {
  return Tensor::of(shape, values);
}

inline Graph graph_around(const Op& op, const Tensors& inputs) {
  Graph g;
  std::vector<AnyValue> values;
  for (const Tensor& input : inputs)
    values.push_back(g.input(std::to_string(g.size()), input.type()));
  g.output("y", g.value({g.add_node(op, values)}));
  return g;
}

inline Tensor applied(const Op& op, const Tensors& inputs) {
  return run(graph_around(op, inputs), inputs)[0];
}

/// The gradient of the sum of the output, with respect to one input.
inline Tensor slope(const Op& op, const Tensors& inputs, int input) {
  Graph g = graph_around(op, inputs);
  g.output("slope", gradients({g.value(g.outputs()[0].entry)}, {g.value({g.inputs()[input]})})[0]);
  return run(g, inputs)[1];
}

inline void check_gives(const Op& op, const Tensors& inputs, const Tensor& expected) {
  INFO(std::string(op.name()));
  check_close({applied(op, inputs)}, {expected});
}

}  // namespace tenon::test
