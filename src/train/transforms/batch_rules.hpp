#pragma once

/// How one node works on a whole batch at once. No operator has a rule for this: it follows from
/// what the operator declares of its axes.

#include <tenon/graph/graph.hpp>

namespace tenon::detail {

/// A value of the function that is mapped. One that `is_batched` has the new axis first. Any other
/// is the same for the whole batch.
struct Mapped {
  AnyValue value;
  bool is_batched = false;
};

std::vector<AnyValue> values_of(const std::vector<Mapped>& list);

/// The value with the new axis, whether it has that already or not.
AnyValue with_batch(const Mapped& x, const Size& size);

/// One node of the function, with its inputs in the graph that is being built.
struct BatchNode {
  const Node& node;
  /// The types for one position of the batch.
  Ports ports;
  std::vector<Mapped> inputs;
  Size size;
  Graph& graph;
};

/// Returns the outputs, all batched, or nothing if the operator's axes do not allow it.
std::optional<std::vector<AnyValue>> batched_by_axes(const BatchNode& batch);

}  // namespace tenon::detail
