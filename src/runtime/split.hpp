#pragma once

/// Cuts a graph where sizes begin to depend on data.
///
/// What comes before the cut is a program. What comes after waits for its results, and is then
/// folded and cut in turn.

#include <tenon/runtime/compile.hpp>

namespace tenon::detail {

/// A graph that waits for the shapes of its inputs, and for the values of some.
struct Pending {
  Graph graph;
  std::vector<bool> needs_value = std::vector<bool>(graph.inputs().size());
  bool is_folded = false;
};

/// A Loop whose sizes cannot be planned, so that each iteration is a run of its own.
struct OpenLoop {
  Node node;
  std::shared_ptr<const Pending> body;
};

/// The first work of a graph whose inputs are known well enough: a program, a loop, or nothing.
///
/// Tensors are numbered: the graph's inputs, then the constants, then the results of that work.
struct Segment {
  std::optional<Program> program{};
  std::optional<OpenLoop> loop{};
  std::vector<Tensor> constants{};
  std::vector<int> arguments{};
  /// Null if the results are the graph's outputs.
  std::shared_ptr<const Pending> rest{};
  std::vector<int> rest_arguments{};
};

/// `values` has a tensor for each input that the graph needs the value of, and none for the others.
Segment first_segment(const Pending& pending, const std::vector<TensorType>& types,
                      const std::vector<Tensor>& values, const CompileOptions& options);

}  // namespace tenon::detail
