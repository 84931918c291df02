#pragma once

/// Reverse-mode differentiation, either while a graph is built or as a pass:
///
///     std::vector<AnyValue> grads = gradients({loss}, {x, w});
///     Graph both = gradient({.with_respect_to = {"w"}})(graph);
///
/// The results are ordinary nodes, so they are optimised like any others and can be differentiated
/// again. The `ys` are the values that are differentiated, with respect to the `xs`. A *head* is
/// the gradient that arrives at a y from outside: the vector of a vector-Jacobian product.

#include <tenon/graph/graph.hpp>

namespace tenon {

/// Gradient checkpointing: chooses forward values that the backward graph computes again, so that
/// they need not be kept. Their copies are named `<name>_mirror`.
struct Recompute {
  /// Cuts the graph into the segments that need least memory, and keeps only what crosses a cut.
  /// That costs up to one more forward pass.
  bool automatic = false;
  /// Chooses nodes to compute again by hand.
  std::function<bool(const Node&)> nodes{};
};

struct GradientOptions {
  /// A gradient for each y, which has its shape or is a scalar. The default is ones, which
  /// differentiates the sum of all ys.
  std::vector<AnyValue> heads{};
  /// An x that no y is computed from gets zeros, not an error.
  bool allow_unused = false;
  Recompute recompute{};
  /// Joins two or more contributions to one gradient, in place of a chain of additions.
  std::function<AnyValue(const std::vector<AnyValue>&)> sum{};
};

/// Adds nodes for the gradient of `ys` with respect to each of `xs`, which may be any real or
/// complex values of the same graph. That of a complex x is d/dRe + i d/dIm.
std::vector<AnyValue> gradients(const std::vector<AnyValue>& ys, const std::vector<AnyValue>& xs,
                                const GradientOptions& options = {});

namespace passes {

struct Gradient {
  /// The names of the outputs to differentiate. Empty means all that are real.
  std::vector<std::string> of{};
  /// The names of inputs and variables. Empty means all real or complex ones that those outputs are
  /// computed from.
  std::vector<std::string> with_respect_to{};
  /// The graph gets an input `<y>_head` for the gradient of each y, in place of ones.
  bool takes_heads = false;
  Recompute recompute{};
  Graph operator()(Graph graph) const;
};

}  // namespace passes

/// Appends an output `<x>_gradient` for each x.
inline passes::Gradient gradient(passes::Gradient request = {}) { return request; }

}  // namespace tenon
