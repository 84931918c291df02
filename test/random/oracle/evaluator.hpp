#pragma once

#include <tenon/graph/graph.hpp>

#include "bounds.hpp"

namespace tenon::test {

/// Where half types may be rounded. A GPU also rounds around products and pooling, and what it
/// rounds there is seen by other readers. So in a graph that has those, it may round anywhere.
enum class HalfRounding : std::uint8_t { where_stored, around_products };

struct Evaluation {
  std::vector<Bounds> outputs;
  /// Nothing happened in which engines differ: no NaN or infinity, no half type that needs
  /// rounding, and no mean that must be exact.
  bool is_ordinary = true;
};

/// Runs a graph on intervals, a node at a time and without any pass or back end of Tenon's. Throws
/// if the graph cannot run, as when an index is out of range.
Evaluation evaluate_on_intervals(const Graph& graph, const std::vector<Tensor>& inputs,
                                 HalfRounding rounding = HalfRounding::where_stored);

}  // namespace tenon::test
