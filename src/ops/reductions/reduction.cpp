#include <algorithm>
#include <utility>

#include <tenon/ops/logic.hpp>
#include <tenon/ops/reduction.hpp>

#include "op/compact.hpp"
#include "op/lowering.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/movement/open_sizes.hpp"

namespace tenon::detail {

template Records records(decltype(ops::reduction)&);

namespace {

/// For each element, the product of the others. It never divides by zero, and a zero stays a factor
/// of its own, so the second derivative is right too.
AnyValue product_of_others(const AnyValue& x, const Ints& axes) {
  using math::where;
  Graph& g = x.graph();
  const auto total = [&](const auto& term) {
    return g.add(ops::ReduceSum{axes}, formula(term, x));
  };
  const AnyValue zero_count = total([](auto x) { return where(x == 0, 1, 0); });
  const AnyValue zeros = total([](auto x) { return where(x == 0, x, 0); });
  const AnyValue safe = formula([](auto x) { return where(x == 0, 1, x); }, x);
  const auto others = [](auto x, auto safe, auto product, auto zero_count, auto zeros) {
    const auto count = zero_count - where(x == 0, 1, 0);
    return product / safe * where(count == 0, 1, where(count == 1, zeros - where(x == 0, x, 0), 0));
  };
  return formula(others, x, safe, g.add(ops::ReduceProd{axes}, safe), zero_count, zeros);
}

/// A constant row must be its own mean, or normalising it would magnify the rounding error. In f32
/// the engine's wider sum sees to that. In f64 the mean is kept between the row's extremes.
void clamp_to_extremes(Lowering& node, const Operand& rows, const Operand& mean) {
  const std::array operands{mean, node.temporary(mean.dtype, mean.shape),
                            node.temporary(mean.dtype, mean.shape)};
  node.emit(ReduceCall{ReduceCall::Kind::min, rows, operands[1]});
  node.emit(ReduceCall{ReduceCall::Kind::max, rows, operands[2]});
  const auto load = [&](int i) { return Traced::input(i, mean.dtype); };
  node.map(math::min(math::max(load(0), load(1)), load(2)), operands, mean);
}

}  // namespace

void infer_reduction(Inference& types, const Ints& axes, bool keep_dims) {
  if (keep_dims) types.same_rank(0, 0);
  const Shape& x = types.input(0);
  const Ints reduced = resolve_axes(x, axes);
  Shape y;
  for (int i = 0; i < x.rank(); ++i) {
    if (!reduced.contains(i)) y.push_back(x[i]);
    if (reduced.contains(i) && keep_dims) y.push_back(1);
  }
  types.refine_output(0, y);
}

void lower_reduction(Lowering& node, const Ints& axes, Reduction kind) {
  using Kind = ReduceCall::Kind;
  constexpr Kind kinds[] = {Kind::sum, Kind::mean, Kind::product, Kind::min, Kind::max};
  const Operand& x = node.input(0);
  const Ints reduced = resolve_axes(x.shape, axes);
  if (reduced.empty()) return node.copy(x, node.output(0));
  // The extreme of no elements is the limit of their own type. The engine would give that of i64.
  if (x.size() == 0 && kind >= Reduction::min && compute_type(x.dtype) == DType::i64) {
    const auto [least, greatest] =
        x.dtype == DType::boolean ? std::pair(0.0, 1.0) : range_of(x.dtype);
    const Tensor limit = Tensor::full(x.dtype, {}, kind == Reduction::min ? greatest : least);
    return node.copy(constant_operand(limit), node.output(0));
  }

  // The engine reduces adjacent axes, so the others join the first. Mostly they are there already.
  const auto first = static_cast<int>(std::ranges::min(reduced));
  Ints order = iota(x.shape.size());
  std::ranges::sort(order.begin() + first, order.end(), {},
                    [&](std::int64_t axis) { return std::pair(!reduced.contains(axis), axis); });
  const Operand rows =
      grouped(node.staged(transposed(x, Permutation(order))), first, first + reduced.size());
  node.write_staged(node.output(0), [&](const Operand& dense) {
    const Operand y = reshaped(dense, {rows.shape[0], rows.shape[2]});
    node.emit(ReduceCall{kinds[static_cast<int>(kind)], rows, y});
    if (kind == Reduction::mean && y.dtype == DType::f64) clamp_to_extremes(node, rows, y);
  });
}

AnyValue reduction_gradient(const Backward& node, const Ints& axes, Reduction kind) {
  const AnyValue x = node.input();
  Shape kept = x.shape();
  Size count = 1;
  for (const std::int64_t axis : resolve_axes(kept, axes)) {
    count = count * std::exchange(kept[axis], 1).extent();
  }
  AnyValue gradient = reshape(node.gradient(), kept);
  if (kind == Reduction::sum) return gradient;
  if (kind == Reduction::mean) {
    if (!count.is_constant()) {
      const AnyValue divisor = cast(size_value(node.graph(), count), compute_type(x.dtype()));
      return formula(std::divides{}, gradient, divisor);
    }
    return formula([&](auto g) { return g / static_cast<double>(count.value()); }, gradient);
  }
  if (kind == Reduction::product) {
    const auto scaled = [](auto g, auto others) { return g * math::conj(others); };
    // The whole product may be out of range where those of the others are not.
    const AnyValue wide = cast(x, is_complex(x.dtype()) ? DType::c128 : DType::f64);
    return formula(scaled, gradient, product_of_others(wide, axes));
  }

  // Equal extremes share the gradient.
  const AnyValue y = reshape(node.output(), kept);
  const AnyValue is_extreme = node.graph().add(ops::Equal{}, x, y);
  const AnyValue ties =
      node.graph().add(ops::ReduceSum{axes}, cast(is_extreme, compute_type(x.dtype())));
  const auto share = [](auto g, auto chosen, auto n) { return math::where(chosen, g / n, 0); };
  return formula(share, gradient, is_extreme, ties);
}

AnyValue position_of_extreme(AnyValue x, std::int64_t axis, bool keep_dims, bool last,
                             Reduction kind) {
  using namespace ops;
  Graph& g = x.graph();
  const Size size = x.shape()[axis].extent();
  require(size > 0, "an empty axis has no extreme");
  const AnyValue positions =
      counting(g, Shape{size} + Ints::filled(x.shape().rank() - x.shape().axis(axis) - 1, 1));

  const AnyValue extreme =
      kind == Reduction::min ? g.add(ReduceMin{{axis}}, x) : g.add(ReduceMax{{axis}}, x);
  const AnyValue is_nan = g.add(Not{}, g.add(Equal{}, x, x));
  const AnyValue found = g.add(Or{}, g.add(Equal{}, x, extreme), is_nan);
  const AnyValue beyond = size_value(g, last ? -1 : size);
  const AnyValue candidates = g.add(Where{}, found, positions, beyond);
  return last ? g.add(ReduceMax{{axis}, keep_dims}, candidates)
              : g.add(ReduceMin{{axis}, keep_dims}, candidates);
}

}  // namespace tenon::detail
