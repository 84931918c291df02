#include <algorithm>
#include <numeric>

#include <tenon/ops/logic.hpp>
#include <tenon/ops/reduction.hpp>

#include "op/lowering.hpp"

namespace tenon::detail {

template Records records(decltype(ops::reduction)&);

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

  // The engine reduces adjacent axes, so the others join the first. Mostly they are there already.
  const auto first = static_cast<int>(std::ranges::min(reduced));
  Ints order = iota(x.shape.size());
  std::ranges::sort(order.begin() + first, order.end(), {},
                    [&](std::int64_t axis) { return std::pair(!reduced.contains(axis), axis); });
  const Operand rows =
      grouped(node.staged(transposed(x, Permutation(order))), first, first + reduced.size());
  node.write_staged(node.output(0), [&](const Operand& y) {
    node.emit(ReduceCall{kinds[static_cast<int>(kind)], rows,
                         reshaped(y, {rows.shape[0], rows.shape[2]})});
  });
}

AnyValue position_of_extreme(AnyValue x, std::int64_t axis, bool keep_dims, Reduction kind) {
  using namespace ops;
  Graph& g = x.graph();
  const std::int64_t size = x.shape()[axis].size();
  require(size > 0, "an empty axis has no extreme");
  const Tensor positions(DType::i64,
                         Ints{size} + Ints::filled(x.shape().rank() - x.shape().axis(axis) - 1, 1));
  std::iota(positions.values<std::int64_t>().begin(), positions.values<std::int64_t>().end(), 0);

  const AnyValue extreme =
      kind == Reduction::min ? g.add(ReduceMin{{axis}}, x) : g.add(ReduceMax{{axis}}, x);
  const AnyValue is_nan = g.add(Not{}, g.add(Equal{}, x, x));
  const AnyValue found = g.add(Or{}, g.add(Equal{}, x, extreme), is_nan);
  const AnyValue beyond = g.constant(Tensor::scalar(size));
  return g.add(ReduceMin{{axis}, keep_dims}, g.add(Where{}, found, g.constant(positions), beyond));
}

}  // namespace tenon::detail
