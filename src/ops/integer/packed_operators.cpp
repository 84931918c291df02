#include "ops/integer/packed_operators.hpp"

#include "ops/linear/packed_product.hpp"
#include "ops/windows/window.hpp"

namespace tenon::detail {
namespace {

IntegerLayout layout_in(const Ints& packing) {
  require(packing.size() == 5, "its packing must have 5 numbers, got ", packing);
  return {static_cast<IntegerLayout::Kind>(packing[0]), packing[1], packing[2], packing[3],
          packing[4] != 0};
}

}  // namespace

Ints as_attribute(const IntegerLayout& layout) {
  return {static_cast<std::int64_t>(layout.kind), layout.runs, layout.run_length, layout.columns,
          std::int64_t{layout.has_zero_points}};
}

void PackedMatMulInteger::infer(Inference& types) const {
  const IntegerLayout layout = layout_in(packing);
  infer_packed_product(types, layout.run_length, layout.columns);
  types.refine_input(0, Shape::of_rank(types.input(0).rank() - 1) + Shape{layout.run_length});
}

AxisMap PackedMatMulInteger::axis_map(const Ports& ports) const {
  AxisMap map = axes_of_packed_product(ports);
  map.inputs.emplace_back();
  return map;
}

void PackedMatMulInteger::lower(Lowering& node) const {
  const IntegerLayout layout = layout_in(packing);
  const std::int64_t rows = node.input(0).size() / layout.run_length;
  node.emit(IntegerProductCall{reshaped(node.input(0), {1, 1, 1, rows, layout.run_length}),
                               node.input(2), node.input(1),
                               reshaped(node.output(0), {1, 1, 1, rows, layout.columns}), layout});
}

void PackedConvInteger::infer(Inference& types) const {
  const IntegerLayout layout = layout_in(packing);
  types.refine_input(0, Shape::of_rank(kernel.size() + 2));
  Shape x = types.input(0);
  const std::int64_t expected = layout.kind == IntegerLayout::Kind::depthwise
                                    ? layout.columns
                                    : layout.runs * layout.run_length / product(kernel);
  Dim& given = x[channel_axis(channels)];
  require(given.admits(expected), "weights expect ", expected, " input channels, got ", given);
  given.refine(expected);
  types.refine_input(0, x);
  types.refine_output(0, SlidingWindow(*this, x.rank(), kernel).output(x, layout.columns));
}

AxisMap PackedConvInteger::axis_map(const Ports& /*ports*/) const {
  AxisMap map;
  const Ints batch = map.add(AxisRole::mapped);
  const Ints space = map.add(AxisRole::windowed, kernel.size());
  map.inputs = {
      arranged(channels, batch, map.add(AxisRole::reduced), space), map.add(AxisRole::reduced), {}};
  map.outputs = {arranged(channels, batch, map.add(AxisRole::opaque), space)};
  return map;
}

std::optional<Relayout> PackedConvInteger::relayout(const Ports& ports,
                                                    const Permutation& /*offered*/) const {
  return channels_last(*this, ports, 1);
}

void PackedConvInteger::lower(Lowering& node) const {
  const Operand& x = node.input(0);
  const Permutation order = to_channels_last(channels, x.shape.size());
  const Operand image = node.staged(transposed(x, order), x.dtype);
  const Operand y = transposed(node.output(0), order);
  const Operand sums = y.is_dense() ? y : node.temporary(y.dtype, y.shape);
  node.emit(IntegerProductCall{with_three_spatial_axes(image), node.input(2), node.input(1),
                               with_three_spatial_axes(sums), layout_in(packing),
                               SlidingWindow(*this, x.shape.size(), kernel).for_engine(x.shape)});
  node.copy(sums, y);
}

std::optional<Relayout> DynamicQuantiser::relayout(const Ports& ports,
                                                   const Permutation& offered) const {
  if (offered.is_identity() || offered.rank() != ports.input(0).rank()) return std::nullopt;
  return Relayout{*this, {offered}, {offered}};
}

void DynamicQuantiser::lower(Lowering& node) const {
  node.emit(DynamicQuantiseCall{node.input(0), node.output(0), node.output(1).address,
                                node.output(2).address});
}

}  // namespace tenon::detail
