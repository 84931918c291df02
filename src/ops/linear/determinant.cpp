#include <tenon/ops/linear.hpp>
#include <tenon/ops/reduction.hpp>

#include "core/limits.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/movement/movement.hpp"

namespace tenon::ops {

/// Gaussian elimination with partial pivoting, on all the matrices at once.
AnyValue Det::compose(AnyValue x) const {
  using detail::formula;
  using detail::part_of;
  using detail::Traced;
  Graph& g = x.graph();
  const int rank = x.shape().rank();
  const Ints shape = x.shape().merged({rank - 2, rank - 1}).sizes();
  // Each step has a table of its rows.
  detail::check_table(g.registry().limits(), DType::i64, shape.slice(1, 3));

  const auto swapped = [](Traced row, Traced first, Traced number, Traced chosen) {
    return math::where(number + 1 == chosen, first, row);
  };
  const auto eliminated = [](Traced value, Traced lead, Traced above, Traced pivot) {
    return value - lead / math::where(pivot == 0, 1, pivot) * above;
  };
  const auto times_pivot = [](Traced product, Traced pivot, Traced chosen) {
    return product * math::where(chosen == 0, pivot, -pivot);
  };

  // [row, matrix, column], so that each matrix can pick a row of its own.
  AnyValue rest = detail::transpose(detail::reshape(x, shape), {1, 0, 2});
  AnyValue product = detail::full(g, {x.dtype(), {shape[0], 1}}, 1);
  for (std::int64_t left = shape[1] - 1; left >= 0; --left) {
    const AnyValue sizes = formula([](Traced v) { return math::abs(v); }, part_of(rest, 2, 0, 1));
    const AnyValue chosen = g.add(ArgMax{0, false}, sizes);
    const AnyValue top = g.add(Pick{}, rest, chosen);
    const AnyValue pivot = part_of(top, 1, 0, 1);
    product = formula(times_pivot, product, pivot, chosen);
    if (left == 0) break;
    const AnyValue others = formula(swapped, part_of(rest, 0, 1, left), part_of(rest, 0, 0, 1),
                                    detail::counting(g, {left, 1, 1}), chosen);
    rest = formula(eliminated, part_of(others, 2, 1, left), part_of(others, 2, 0, 1),
                   part_of(top, 1, 1, left), pivot);
  }
  return detail::reshape(product, x.shape().slice(0, rank - 2).sizes());
}

}  // namespace tenon::ops
