#pragma once

/// Uses of every built-in operator that is not a formula, for the laws that all must obey.

#include <functional>

#include <tenon/graph/graph.hpp>

namespace tenon::test {

struct Example {
  Op op;
  std::vector<Ints> shapes;
  /// For the last input, in place of random values.
  Tensor last{};
};

std::vector<Example> examples();

/// The example's operator on inputs that pass through `wrap`.
Graph graph_of(const Example& example, DType dtype = DType::f32,
               const std::function<AnyValue(AnyValue)>& wrap = std::identity{});

/// Inputs for a formula: small values, which suit every type, and for floats some special ones.
Tensor samples(DType dtype, std::uint64_t seed);
/// How far a formula's result of this type may be off.
double tolerance_of(DType dtype);

}  // namespace tenon::test
