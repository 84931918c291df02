#pragma once

/// The backward sweep of reverse-mode differentiation, and the questions that it asks of a graph.

#include <tenon/train/gradient.hpp>

namespace tenon::detail {

/// True if a tensor of this type can have a gradient, as far as is known.
inline bool is_differentiable(const TensorType& type) {
  return !type.dtype || is_float(*type.dtype) || is_complex(*type.dtype);
}

/// Returns, for each node, whether one of `values` is computed from it.
std::vector<bool> ancestors(const Graph& graph, const std::vector<AnyValue>& values);

/// Like `ancestors`, but follows only the paths that a gradient can take, as far as that shows
/// without shapes. With `to_learn`, it also stops at `statistic` ports, which optimisers leave
/// alone.
std::vector<bool> reached_by_gradient(const Graph& graph, const std::vector<AnyValue>& values,
                                      bool to_learn);

/// True if running the node again would give the same results, and change nothing.
bool can_repeat(const Graph& graph, const Node& node);

/// Like `gradients`, but returns an empty value where the gradient is zero whatever the inputs are.
std::vector<AnyValue> gradients_or_none(const std::vector<AnyValue>& ys,
                                        const std::vector<AnyValue>& xs,
                                        const GradientOptions& options);

/// Does the sweep for `gradients_or_none`, from the end of the graph back to node `first`. All
/// shapes must be known, and all heads given. A result may have any shape that broadcasts to its
/// x's.
std::vector<AnyValue> walk_back(Graph& graph, NodeId first, const std::vector<AnyValue>& ys,
                                const std::vector<AnyValue>& xs, const GradientOptions& options);

}  // namespace tenon::detail
