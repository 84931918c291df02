#include <tenon/ops/cumulative.hpp>
#include <tenon/ops/movement.hpp>

#include "ops/formula.hpp"

namespace tenon {

template detail::Records detail::records(decltype(ops::cumulative)&);

/// Hillis and Steele's scan: each round doubles the number of elements that a position covers.
AnyValue detail::accumulated(AnyValue x, std::int64_t axis, bool exclusive, bool reverse,
                             bool multiplies) {
  Graph& g = x.graph();
  const std::int64_t size = x.shape()[axis].size();
  AnyValue totals = cast(x, compute_type(x.dtype()));
  const AnyValue neutral = g.constant(Tensor::full(totals.dtype(), {}, multiplies ? 1 : 0));
  const auto delayed = [&](std::int64_t steps) -> AnyValue {
    const std::int64_t before = reverse ? -steps : steps;
    return g.add(ops::Pad{{before, -before}, {axis}}, totals, neutral);
  };
  const auto combine = [&](Traced a, Traced b) { return multiplies ? a * b : a + b; };
  if (exclusive && size > 0) totals = delayed(1);
  for (std::int64_t covered = 1; covered < size; covered *= 2) {
    totals = formula(combine, totals, delayed(covered));
  }
  return cast(totals, x.dtype());
}

}  // namespace tenon
