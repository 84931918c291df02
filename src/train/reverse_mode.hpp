#pragma once

/// The backward sweep of reverse-mode differentiation, and the questions that it asks of a graph.

#include <tenon/train/gradient.hpp>

namespace tenon::detail {

/// A derived graph follows the one that it is derived from, and must not have layouts chosen for
/// it.
class WithoutReorders {
 public:
  explicit WithoutReorders(Graph& graph) : graph_(graph), before_(graph.reorders_automatically()) {
    graph.reorder_automatically(false);
  }
  WithoutReorders(const WithoutReorders&) = delete;
  WithoutReorders& operator=(const WithoutReorders&) = delete;
  ~WithoutReorders() { graph_.reorder_automatically(before_); }

 private:
  Graph& graph_;
  bool before_;
};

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

/// True unless the node has effects. Noting a size that depends on data is none.
bool is_pure(const Node& node);

/// True if running the node again would give the same results, and change nothing.
bool can_repeat(const Graph& graph, const Node& node);

/// Throws unless each value is of `peer`'s graph, and can have a gradient.
void check_differentiable(const std::vector<AnyValue>& values, const AnyValue& peer);

/// Throws NotKnown if a port lacks a size, which a rule would take for one that is not 1.
void require_extents(const Graph& graph, const Node& node);

/// Puts the nodes that a rule has added for `node` on its device. Throws unless they find in each
/// variable what `node` found there.
void finish_rule(Graph& graph, const Node& node, NodeId first_added);

/// Like `gradients`, but returns an empty value where the gradient is zero whatever the inputs are.
std::vector<AnyValue> gradients_or_none(const std::vector<AnyValue>& ys,
                                        const std::vector<AnyValue>& xs,
                                        const GradientOptions& options);

struct Sweep {
  /// It goes from the end of the graph back to this node.
  NodeId first = 0;
  /// Those of the xs whose gradients go no further back.
  std::vector<AnyValue> stops{};
  /// Whether all loops keep few of their steps, as if the options chose them for recomputation.
  bool saves_memory = false;
};

/// Does the sweep for `gradients_or_none`. All heads must be given. A result may have any shape
/// that broadcasts to its x's. Throws NotKnown unless each size on the way is a constant, or an
/// expression that the rules can work with.
std::vector<AnyValue> walk_back(Graph& graph, const std::vector<AnyValue>& ys,
                                const std::vector<AnyValue>& xs, const GradientOptions& options,
                                const Sweep& sweep = {});

}  // namespace tenon::detail
