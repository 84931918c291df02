#pragma once

/// Judges each element of a graph's outputs against float64, with a bound from its own terms.
///
/// The graph is run once on intervals. Each node widens them by the rounding that a correct kernel
/// may have, in any order of its sums and with or without fused multiply-add. So a result may be
/// NaN or infinite only if such a kernel could make it so, and a comparison may go either way only
/// if the intervals of its arguments overlap.

#include "evaluator.hpp"

namespace tenon::test {

/// The shares of some numbers by how much their bounds demand. The rest are bounded to 1%.
struct Strictness {
  /// Only one value is allowed.
  double exact = 0;
  /// The bound is wider than 1% of the value, or leaves open whether the value is finite.
  double vacuous = 0;
};

class Oracle {
 public:
  /// Throws if the graph cannot run on these inputs.
  Oracle(const Graph& graph, const std::vector<Tensor>& inputs,
         HalfRounding rounding = HalfRounding::where_stored);

  /// Throws an Error that names the first wrong element.
  void check(const std::vector<Tensor>& outputs) const;

  const Strictness& strictness() const { return strictness_; }
  /// Whether another engine must come within `tolerance` of each output's largest element.
  bool is_well_conditioned(double tolerance) const;

 private:
  Evaluation expected_;
  Strictness strictness_;
};

}  // namespace tenon::test
