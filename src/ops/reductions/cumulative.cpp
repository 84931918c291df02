#include <tenon/ops/cumulative.hpp>
#include <tenon/ops/movement.hpp>

#include "op/lowering.hpp"
#include "ops/elementwise/formula.hpp"

namespace tenon {

template detail::Records detail::records(decltype(ops::cumulative)&);

namespace detail {
namespace {

/// For an inclusive, forward product, `dx[i]` is the product of the elements before `i`, times
///
///     s[i] = dy[i] + x[i + 1] s[i + 1].
///
/// That has no division, so zeros need no care. Each round of the loop doubles the number of terms
/// that `s` covers, as in Hillis and Steele's scan.
AnyValue running_product_gradient(const ops::CumProd& op, const Backward& node) {
  Graph& g = node.graph();
  const std::int64_t size = node.input().shape()[op.axis].size();
  if (size == 0) return node.gradient();
  const auto ahead = [&](const AnyValue& each, std::int64_t steps) -> AnyValue {
    const std::int64_t before = op.reverse ? steps : -steps;
    return g.add(ops::Pad{{before, -before}, {op.axis}}, each);
  };
  // The product of a run of elements may be out of range where the running products are not.
  const DType wide = is_complex(node.input().dtype()) ? DType::c128 : DType::f64;
  const AnyValue x = formula([](Traced z) { return math::conj(z); }, cast(node.input(), wide));
  AnyValue sums = cast(node.gradient(), wide);
  if (op.exclusive) sums = ahead(sums, 1);
  AnyValue factors = ahead(x, 1);
  // A zero stays zero even where the other factor has overflowed.
  const auto times = [](Traced a, Traced b) {
    const Traced product = a * b;
    return math::where(!(product == product) && (a == 0 || b == 0), 0, product);
  };
  for (std::int64_t covered = 1; covered < size; covered *= 2) {
    const auto extended = [&](Traced s, Traced factor, Traced next) {
      return s + times(factor, next);
    };
    sums = formula(extended, sums, factors, ahead(sums, covered));
    if (2 * covered < size) factors = formula(times, factors, ahead(factors, covered));
  }
  return formula(times, sums, g.add(ops::CumProd{op.axis, true, op.reverse}, x));
}

}  // namespace

template <bool Multiplies>
void Cumulative<Multiplies>::lower(Lowering& node) const {
  const int along = Shape(node.input(0).shape).axis(axis);
  const Operand x = grouped(node.staged(node.input(0)), along, along + 1);
  node.write_staged(node.output(0), [&](const Operand& y) {
    node.emit(ScanCall{x, reshaped(y, x.shape), Multiplies, exclusive, reverse});
  });
}

template <bool Multiplies>
std::vector<AnyValue> Cumulative<Multiplies>::gradient(const Backward& node) const {
  if constexpr (Multiplies) {
    return {running_product_gradient(*this, node)};
  } else {
    return {node.graph().add(Cumulative{axis, exclusive, !reverse}, node.gradient())};
  }
}

template struct Cumulative<false>;
template struct Cumulative<true>;

}  // namespace detail
}  // namespace tenon
