#pragma once

/// Turns a call of a C++ lambda into a subgraph. The lambda adds its nodes to the graph around it,
/// so it can use any value of that. Those that depend on its parameters are then copied:
///
///     %u = Parameter()                           body(%u, %k):
///     %k = Mul(%c, %c)                    =>       %next = Mul(%k, %u)
///     %next = Mul(%k, %u)                          return %next
///
/// So what does not depend on them, as %k, is computed once, outside.

#include <tenon/ops/control.hpp>

namespace tenon::detail {

/// Adds a value of this type that nothing is known of.
AnyValue add_parameter(Graph& graph, const TensorType& type);

struct Closure {
  /// Its inputs are the parameters, and then the captured values.
  Graph body;
  std::vector<AnyValue> captured;
};

/// The `parameters` are in the order of adding. Throws if a node that depends on one has effects.
Closure closure_of(const std::vector<AnyValue>& parameters, const std::vector<AnyValue>& results);

}  // namespace tenon::detail
