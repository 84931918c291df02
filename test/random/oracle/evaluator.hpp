#pragma once

#include <tenon/graph/graph.hpp>

#include "bounds.hpp"

namespace tenon::test {

struct Evaluation {
  std::vector<Bounds> outputs;
  /// Nothing happened in which engines differ: no NaN or infinity, no half type that needs
  /// rounding, and no mean that must be exact.
  bool is_ordinary = true;
};

/// Runs a graph on intervals, a node at a time and without any pass or back end of Tenon's. Throws
/// if the graph cannot run, as when an index is out of range.
Evaluation evaluate_on_intervals(const Graph& graph, const std::vector<Tensor>& inputs);

}  // namespace tenon::test
