#pragma once

/// The forward sweep of forward-mode differentiation. It gives each value a *tangent*.
///
/// No operator has a rule for this. A node's gradient is a linear function of its outputs'
/// gradients, and the gradient of that function is its transpose, which maps tangents forwards:
///
///     y = Conv(x, w)      gx = ConvTranspose(gy, w)      ty = Conv(tx, w)
///
/// Nothing reads the middle step, so it is pruned. Formulas and loops have direct rules instead:
/// one Formula is cheaper than one for each input, and a loop's transpose would store its steps.

#include <tenon/graph/graph.hpp>

namespace tenon::detail {

struct Dual {
  /// It may be another node than the one that was asked about, which gives the same. A loop that
  /// carries tangents computes its own results too, so later rules read those, and the original
  /// need not run.
  AnyValue value;
  /// It has the value's type and shape, or is empty for zero.
  AnyValue tangent;
};

/// Sweeps from the node `first` to the end of the graph, and returns the ys. Throws NotKnown unless
/// each size on the way is a constant or an expression.
std::vector<Dual> walk_forward(Graph& graph, const std::vector<AnyValue>& ys,
                               const std::vector<Dual>& xs, NodeId first = 0);

/// The tangent, with zeros if it is empty.
AnyValue full_tangent(const Dual& dual);

}  // namespace tenon::detail
