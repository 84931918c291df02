#include <algorithm>

#include <tenon/ops/shaping.hpp>

#include "op/lowering.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/movement/movement.hpp"

namespace tenon {

template detail::Records detail::records(decltype(ops::shaping)&);

std::pair<int, int> detail::axis_range(const ops::ShapeOf& op, int rank) {
  const auto position = [&](std::int64_t axis) {
    return static_cast<int>(std::clamp<std::int64_t>(axis < 0 ? axis + rank : axis, 0, rank));
  };
  return {position(op.start), std::max(position(op.start), position(op.end))};
}

namespace ops {

std::pair<AnyValue, AnyValue> broadcast_together(AnyValue a, AnyValue b) {
  const Shape both = broadcast(a.shape(), b.shape());
  return {detail::expand_to(a, both), detail::expand_to(b, both)};
}

void ShapeOf::infer(Inference& types) const {
  types.refine_output(0, Shape::of_rank(1));
  const auto [first, last] = detail::axis_range(*this, types.input(0).rank());
  types.refine_output(0, {last - first});
}

void ShapeOf::lower(detail::Lowering& node) const {
  const Ints& shape = node.input(0).shape;
  const auto [first, last] = detail::axis_range(*this, shape.size());
  const Tensor sizes = Tensor::uninitialised(DType::i64, {last - first});
  std::ranges::copy(shape.slice(first, last), sizes.values<std::int64_t>().begin());
  node.copy(detail::constant_operand(sizes), node.output(0));
}

void Flatten::infer(Inference& types) const {
  types.refine_output(0, Shape::of_rank(2));
  const Shape& x = types.input(0);
  const int split = axis == x.rank() ? x.rank() : x.axis(axis);
  types.refine_output(0, x.merged({split}));
}

void Squeeze::infer(Inference& types) const {
  Shape x = types.input(0);
  const Ints named = detail::resolve_axes(x, axes);
  Shape y;
  for (int i = 0; i < x.rank(); ++i) {
    if (axes.empty() ? x[i].extent() == 1 : named.contains(i)) {
      x[i] = 1;
    } else {
      y.push_back(x[i]);
    }
  }
  types.refine_input(0, x);
  types.refine_output(0, y);
}

}  // namespace ops
}  // namespace tenon
