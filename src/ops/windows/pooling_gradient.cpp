#include <tenon/graph/backward.hpp>
#include <tenon/ops/logic.hpp>
#include <tenon/ops/movement.hpp>
#include <tenon/ops/pooling.hpp>
#include <tenon/ops/reduction.hpp>
#include <tenon/ops/structural.hpp>

#include "ops/elementwise/formula.hpp"
#include "ops/movement/open_sizes.hpp"
#include "ops/windows/window.hpp"

namespace tenon::ops {
namespace {

using Kind = detail::PoolCall::Kind;

template <class D>
void lower_unpool(const D& op, Kind kind, detail::Lowering& node) {
  const Ints& shape = node.output(0).shape;
  const detail::Window window =
      detail::SlidingWindow(op, shape.size(), op.kernel).for_engine(shape);
  const detail::Operand gradient = detail::window_input(node, node.input_count() - 1, op.channels);
  detail::write_window_output(node, op.channels, [&](const detail::Operand& y) {
    const detail::Operand x = kind == Kind::max ? detail::window_input(node, 0, op.channels) : y;
    node.emit(detail::UnpoolCall{kind, x, gradient, y, window});
  });
}

}  // namespace

std::vector<AnyValue> MaxPool::gradient(const Backward& node) const {
  return {node.graph().add(detail::with_window<MaxPoolGradient>(*this), node.input(0),
                           node.gradient())};
}

void MaxPoolGradient::infer(Inference& types) const {
  types.same_shape(0, 0);
  if (!types.input(0).has_rank()) types.refine_input(0, Shape::of_rank(kernel.size() + 2));
  const Shape x = types.input(0);
  const detail::SlidingWindow window(*this, x.rank(), kernel);
  types.refine_input(1, window.output(x, x[detail::channel_axis(channels)]));
  types.refine_output(0, x);
}
AxisMap MaxPoolGradient::axis_map(const Ports& ports) const {
  return detail::pool_axes(channels, ports);
}
std::optional<Relayout> MaxPoolGradient::relayout(const Ports& ports,
                                                  const Permutation& /*offered*/) const {
  return detail::channels_last(*this, ports, 2);
}
PortLayouts MaxPoolGradient::layouts(const Ports& ports,
                                     std::span<const Layout> /*previous*/) const {
  return detail::pool_layouts(channels, ports);
}
void MaxPoolGradient::lower(detail::Lowering& node) const { lower_unpool(*this, Kind::max, node); }

/// Each window takes what arrives at its winner. The winners do not change with a small change of
/// x.
std::vector<AnyValue> MaxPoolGradient::gradient(const Backward& node) const {
  if (!node.wants(1)) return {{}, {}};
  Graph& g = node.graph();
  const Ints x = node.input(0).shape().sizes();
  const Ints pooled = node.input(1).shape().sizes();
  const Ints image = detail::spatial_sizes(channels, x).sizes();
  const Tensor pixels =
      detail::SlidingWindow(*this, x.size(), kernel).covered_pixels(x, g.registry().limits());
  const int axis = detail::spatial_axis(channels, 0);
  const Ints flat =
      x.slice(0, axis) + Ints{detail::product(image)} + x.slice(axis + image.size(), x.size());
  const auto by_window = [&](AnyValue value) -> AnyValue {
    const AnyValue with_zero = g.add(Pad{{0, 1}, {axis}}, g.add(Reshape{flat}, value));
    return g.add(Gather{axis}, with_zero, g.constant(pixels));
  };

  const AnyValue winner = g.add(ArgMax{axis + 1}, by_window(node.input(0)));
  Ints tap_shape{pixels.shape()[1]};
  if (channels == Channels::last) tap_shape.push_back(1);
  const AnyValue has_won = g.add(Equal{}, winner, detail::counting(g, tap_shape));
  const AnyValue arriving = by_window(node.gradient());
  const AnyValue kept = g.add(Where{}, has_won, arriving, g.constant(Tensor(arriving.dtype(), {})));
  return {{}, g.add(Reshape{pooled}, g.add(ReduceSum{{axis + 1}}, kept))};
}

std::vector<AnyValue> AveragePool::gradient(const Backward& node) const {
  auto op = detail::with_window<AveragePoolGradient>(*this);
  op.count_padding = count_padding;
  const Shape& x = node.input(0).shape();
  detail::SizeAttribute sizes{"sizes", {}};
  for (const Dim& dim : detail::spatial_sizes(channels, x)) sizes.values.push_back(dim.extent());
  const AnyValue spread = detail::add_with_sizes(node.graph(), op, {node.gradient()}, {sizes});
  node.graph().refine(spread.entry(), {{}, x});
  return {spread};
}

void AveragePoolGradient::infer(Inference& types) const {
  require(sizes.size() == kernel.size(), "sizes ", sizes, " do not suit kernel ", kernel);
  types.refine_input(0, Shape::of_rank(sizes.size() + 2));
  const Dim channel = types.input(0)[detail::channel_axis(channels)];
  const auto x = detail::arranged<Shape>(channels, {types.input(0)[0]}, {channel}, sizes);
  types.refine_input(0, detail::SlidingWindow(*this, x.rank(), kernel).output(x, channel));
  types.refine_output(0, x);
}
AxisMap AveragePoolGradient::axis_map(const Ports& ports) const {
  return detail::pool_axes(channels, ports);
}
std::optional<Relayout> AveragePoolGradient::relayout(const Ports& ports,
                                                      const Permutation& /*offered*/) const {
  return detail::channels_last(*this, ports, 1);
}
PortLayouts AveragePoolGradient::layouts(const Ports& ports,
                                         std::span<const Layout> /*previous*/) const {
  return detail::pool_layouts(channels, ports);
}
void AveragePoolGradient::lower(detail::Lowering& node) const {
  lower_unpool(*this, count_padding ? Kind::mean_with_padding : Kind::mean, node);
}

std::vector<AnyValue> AveragePoolGradient::gradient(const Backward& node) const {
  auto op = detail::with_window<AveragePool>(*this);
  op.count_padding = count_padding;
  return {node.graph().add(op, node.gradient())};
}

}  // namespace tenon::ops
