#pragma once

/// The gradient of a single iteration of a loop.

#include <tenon/ops/control.hpp>

namespace tenon::detail {

/// A Gather from an argument that no iteration changes, such as a sequence. Its gradient is not
/// spread over that argument in every step, which would take time quadratic in the length.
struct Lookup {
  /// Whether the steps read each position once, and in which order.
  enum class Order : std::uint8_t { forwards, backwards, any };

  int argument;
  int axis;
  Order order;
};

/// Arguments are counted from the first carried one, and so are the loop's results.
struct BackwardStep {
  /// The carried values through which a gradient flows.
  std::vector<int> flowing{};
  /// The stacked results that have a gradient.
  std::vector<int> stacked{};
  /// The other arguments that get a term from each step.
  std::vector<int> summed{};
  std::vector<Lookup> lookups{};

  /// Its inputs are the body's, and then the gradients of the body's `flowing` and `stacked`
  /// results. Its outputs are those of the `flowing` and `summed` arguments, and that of each
  /// lookup's result, which is followed by the indices if their order is `any`.
  Graph graph{};
};

/// `slices` has the type of one step's gradient for each of the loop's results, where a stack has
/// a gradient.
BackwardStep backward_step(const Graph& body, int carried, const Backward& node,
                           const std::vector<std::optional<TensorType>>& slices, const Size& trips,
                           bool saves_memory);

}  // namespace tenon::detail
