#pragma once

/// A seeded random operator gives the same numbers on every run, but within a run each trip of a
/// loop must give new ones. So the body of such a loop is told the trip's number.

#include <tenon/graph/graph.hpp>

namespace tenon::detail::onnx {

/// Whether the graph, or any within it, has a random operator.
bool draws_numbers(const Graph& graph);

/// `body` with one more input, the trip's number as an i64 scalar, on which all its draws depend.
Graph with_trip_input(const Subgraph& body);

}  // namespace tenon::detail::onnx
