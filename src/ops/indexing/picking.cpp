/// The operators that move elements by indices in a tensor.

#include "op/lowering.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/movement/movement.hpp"
#include "ops/movement/open_sizes.hpp"

namespace tenon {
namespace {

using detail::Operand;
using detail::Traced;

/// Where a Pick reads, in a table whose rows are the last axes, along which no index changes.
struct Rows {
  Operand numbers;
  std::int64_t table_rows;
  std::int64_t length;

  /// `table` is the shape of Pick's x, and `picked` that of its y.
  Rows(detail::Lowering& node, const Ints& table, const Ints& picked, const Operand& indices) {
    int split = picked.size();
    while (split > 0 && indices.shape[split - 1] == 1 && table[split] == picked[split - 1]) --split;
    const Ints outer = table.slice(1, split + 1);
    table_rows = table[0] * detail::product(outer);
    length = detail::product(picked.slice(split, picked.size()));

    // Looking the offsets up checks the indices.
    const Operand offsets = node.temporary(DType::i64, indices.shape.slice(0, split));
    node.gather(detail::constant_operand(
                    detail::counting(node.limits(), {table[0]}, detail::product(outer))),
                0, indices, offsets);
    const std::array operands{offsets,
                              detail::constant_operand(detail::counting(node.limits(), outer))};
    numbers = node.temporary(DType::i64, picked.slice(0, split));
    node.map(Traced::input(0, DType::i64) + Traced::input(1, DType::i64), operands, numbers);
    numbers = reshaped(numbers, {numbers.size()});
  }

  Operand of_table(const Operand& x) const { return reshaped(x, {1, table_rows, length}); }
  Operand of_picked(const Operand& y) const { return reshaped(y, {1, numbers.size(), length}); }
};

Shape without_first(const Shape& shape) { return shape.slice(1, shape.rank()); }

/// Unpick, to a first axis whose size may be open.
AnyValue unpick(const AnyValue& x, const AnyValue& indices, const Size& size, const Ints& summed) {
  Shape shape = x.shape();
  for (const std::int64_t axis : summed) shape[axis] = 1;
  const AnyValue y = detail::add_with_sizes(x.graph(), ops::Unpick{.summed = summed}, {x, indices},
                                            {{"size", {size}}});
  x.graph().refine(y.entry(), {{}, Shape{size} + shape});
  return y;
}

}  // namespace

namespace ops {

void Gather::infer(Inference& types) const {
  const Shape& x = types.input(0);
  const int along = x.axis(axis);
  types.refine_output(0, x.slice(0, along) + types.input(1) + x.slice(along + 1, x.rank()));
}

void Gather::lower(detail::Lowering& node) const {
  node.gather(node.input(0), Shape(node.input(0).shape).axis(axis), node.input(1), node.output(0));
}

std::vector<AnyValue> Gather::gradient(const Backward& node) const {
  const Shape& x = node.input().shape();
  return {detail::ungather(node.gradient(), node.input(1), x.axis(axis), x[axis].extent()), {}};
}

void Pick::infer(Inference& types) const {
  require(types.input(0).rank() == types.input(1).rank() + 1,
          "x must have one axis more than the indices");
  types.refine_output(0, broadcast(without_first(types.input(0)), types.input(1)));
}

AxisMap Pick::axis_map(const Ports& ports) const {
  AxisMap map;
  const Ints labels = map.add(AxisRole::broadcast, ports.output(0).rank());
  map.inputs = {map.add(AxisRole::opaque) + labels, labels};
  map.outputs = {labels};
  return map;
}

void Pick::lower(detail::Lowering& node) const {
  const Rows rows(node, node.input(0).shape, node.output(0).shape, node.input(1));
  node.emit(detail::GatherCall{rows.of_table(node.input(0)), rows.numbers,
                               rows.of_picked(node.output(0))});
}

std::vector<AnyValue> Pick::gradient(const Backward& node) const {
  const Shape& x = node.input().shape();
  Ints summed;
  for (int axis = 0; axis + 1 < x.rank(); ++axis) {
    if (node.output().shape()[axis].extent() != x[axis + 1].extent()) summed.push_back(axis);
  }
  return {unpick(node.gradient(), node.input(1), x[0].extent(), summed), {}};
}

void Unpick::infer(Inference& types) const {
  Shape x = types.input(0);
  require(x.rank() == types.input(1).rank() && x.admits(broadcast(x, types.input(1))),
          "the indices must have the rank of x, and broadcast to it");
  for (const std::int64_t axis : summed) x[axis] = 1;
  types.refine_output(0, Shape{size} + x);
}

AxisMap Unpick::axis_map(const Ports& ports) const {
  AxisMap map;
  map.inputs.resize(2);
  map.outputs = {map.add(AxisRole::opaque)};
  for (int axis = 0; axis < ports.input(0).rank(); ++axis) {
    const bool is_summed = summed.contains(axis);
    const Dim& own = ports.input(1)[axis];
    const Ints label = map.add(is_summed ? AxisRole::reduced : AxisRole::broadcast);
    const bool is_apart = is_summed && (!own.known() || own.is(1));
    map.inputs[0] = map.inputs[0] + label;
    map.inputs[1] = map.inputs[1] + (is_apart ? map.add(AxisRole::opaque) : label);
    map.outputs[0] = map.outputs[0] + label;
  }
  return map;
}

void Unpick::lower(detail::Lowering& node) const {
  const Operand& y = node.output(0);
  if (node.input(0).size() == 0) return node.copy(detail::constant_operand(Tensor(y.dtype, {})), y);
  const Rows rows(node, y.shape, node.input(0).shape, node.input(1));
  const Operand x = node.staged(node.input(0));
  node.write_staged(y, [&](const Operand& sums) {
    node.emit(detail::ScatterCall{rows.of_picked(x), rows.numbers, rows.of_table(sums)});
  });
}

std::vector<AnyValue> Unpick::gradient(const Backward& node) const {
  return {node.graph().add(Pick{}, node.gradient(), node.input(1)), {}};
}

}  // namespace ops

AnyValue detail::checked_up_to(const AnyValue& numbers, const Size& most) {
  // Gather would count a negative one from the end.
  const auto not_wrapping = [](Traced n, Traced beyond) { return math::where(n < 0, beyond, n); };
  Graph& g = numbers.graph();
  return g.add(ops::Gather{}, counting(g, {most + 1}),
               formula(not_wrapping, cast(numbers, DType::i64), size_value(g, most + 1)));
}

AnyValue detail::ungather(const AnyValue& gradient, const AnyValue& indices, int axis,
                          const Size& size) {
  const Shape& shape = gradient.shape();
  const Shape& picked = indices.shape();
  const int end = axis + picked.rank();
  const Shape others = shape.slice(0, axis) + shape.slice(end, shape.rank());
  const AnyValue spread =
      reshape(indices, Shape(Ints::filled(axis, 1)) + picked + Ints::filled(shape.rank() - end, 1));
  const AnyValue unpicked = unpick(gradient, spread, size, iota(end).slice(axis, end));
  const AnyValue sums = reshape(unpicked, Shape{size} + others);
  return move_axis(sums, 0, axis);
}

}  // namespace tenon
