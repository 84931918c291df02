#pragma once

#include <doctest/doctest.h>

#include <tenon/graph/graph.hpp>
#include <tenon/runtime/compile.hpp>

#include "support/skip.hpp"

namespace tenon::test {

using Tensors = std::vector<Tensor>;

inline Tensor floats(const Ints& shape, const std::vector<float>& values) {
  return Tensor::of(shape, values);
}

inline Tensor doubles(const std::vector<double>& values) {
  return Tensor::of({std::ssize(values)}, values);
}

/// A random constant, different on each call.
Value<float> weights(Graph& g, const Ints& shape);
Tensors random_inputs(const Graph& g);

Tensors run(const Graph& g, const Tensors& inputs, const CompileOptions& options = {});
/// Unoptimised, on the portable kernels.
Tensors run_reference(const Graph& g, const Tensors& inputs);

/// Equal types, and elements within `tolerance` of the largest expected one. NaN matches NaN.
void check_close(const Tensors& actual, const Tensors& expected, double tolerance = 1e-5);
/// That `changed` still computes what `original` does, without further optimisation.
void check_equivalent(const Graph& original, const Graph& changed);

/// The operators that run, in order, as in "Transpose Conv+Relu If{Add|Sub}".
std::string outline(const Graph& g);

}  // namespace tenon::test

#define CHECK_ERROR(expression, text) \
  CHECK_THROWS_WITH_AS((void)(expression), doctest::Contains(text), ::tenon::Error)
