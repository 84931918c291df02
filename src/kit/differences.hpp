#pragma once

/// Checks gradients against finite differences.

#include "kit/invocation.hpp"

namespace tenon::detail::kit {

/// Returns the inner product, taking a complex number as two real ones.
double dot(const Tensor& a, const Tensor& b);

/// Returns a graph on the same inputs, which differentiates a randomly weighted sum of the real and
/// complex outputs of `graph`. It has an output for each real or complex input.
Graph gradients_of(const Graph& graph);

/// Throws unless those gradients match central differences along a few random directions.
/// `slack` multiplies the tolerances, and `floor` is as in `Tolerance`.
void require_differences(const Graph& graph, const Tensors& inputs, double slack = 1,
                         double floor = 0);

}  // namespace tenon::detail::kit
