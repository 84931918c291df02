#include <tenon/graph/backward.hpp>
#include <tenon/ops/convolution.hpp>
#include <tenon/ops/movement.hpp>

#include "ops/windows/conv_gradient.hpp"
#include "ops/windows/window.hpp"

namespace tenon::ops {
namespace {

using detail::checked_multiply;

/// One spatial axis.
struct Spread {
  /// The positions that the kernels reach. The output is `size` positions from `start`.
  Size reach;
  Size start = 0;
  Size size = 0;
};

Spread spread_of(const ConvTranspose& op, const Shape& x, const Shape& weights, int i) {
  const auto at = [](const Ints& list, int position, int fallback) {
    return list.empty() ? fallback : list[position];
  };
  const int axis = detail::spatial_axis(op.channels, i);
  require(weights[axis].size() > 0, "the kernel is empty");
  const std::int64_t span = checked_multiply(weights[axis].size() - 1, at(op.dilations, i, 1)) + 1;
  Spread spread{(x[axis].extent() - 1) * at(op.strides, i, 1) + span};
  const Size uncut = spread.reach + at(op.output_padding, i, 0);
  if (op.sizes.empty() && op.auto_pad == AutoPad::none) {
    spread.start = at(op.pads, i, 0);
    spread.size = uncut - spread.start - at(op.pads, x.rank() - 2 + i, 0);
  } else {
    spread.size = op.sizes.empty() ? x[axis].extent() * at(op.strides, i, 1) : op.sizes[i];
    const Size excess = max(uncut - spread.size, 0);
    spread.start = op.auto_pad == AutoPad::same_upper ? excess / 2 : excess - excess / 2;
  }
  return spread;
}

/// The Conv from the output's shape to x's. A long output padding gives it more windows than that.
Conv adjoint_of(const ConvTranspose& op, const Shape& x, const Shape& weights) {
  Conv conv{.strides = op.strides,
            .dilations = op.dilations,
            .channels = op.channels,
            .groups = op.groups};
  Ints back;
  for (int i = 0; i < x.rank() - 2; ++i) {
    const Spread spread = spread_of(op, x, weights, i);
    conv.kernel.push_back(weights[detail::spatial_axis(op.channels, i)].size());
    conv.pads.push_back(spread.start.value());
    back.push_back(max(spread.reach - spread.start - spread.size, 0).value());
  }
  conv.pads = conv.pads + back;
  return conv;
}

}  // namespace

void ConvTranspose::infer(Inference& types) const {
  if (types.input(1).has_rank()) types.refine_input(0, Shape::of_rank(types.input(1).rank()));
  if (!types.same_rank(0, 0)) return;
  const int rank = types.input(0).rank();
  const int axes = rank - 2;
  require(axes >= 1 && axes <= 3, "x must have a batch axis, a channel axis and 1 to 3 others");
  for (const Ints* list : {&strides, &dilations, &output_padding, &sizes}) {
    require(list->empty() || list->size() == axes, *list, " does not suit ", axes, " spatial axes");
  }
  require(pads.empty() || pads.size() == 2 * axes, "it needs ", 2 * axes, " pads, got ", pads);
  types.refine_input(1, Shape::of_rank(rank));

  const Permutation order = detail::to_channels_last(channels, rank);
  Shape x = order(types.input(0));
  Shape weights = order(types.input(1));
  require(x[-1].admits(weights[0]), "weights expect ", weights[0], " input channels, got ", x[-1]);
  x[-1].refine(weights[0]);
  weights[0].refine(x[-1]);
  require(!x[-1].known() || x[-1].size() % groups == 0, x[-1], " channels do not form ", groups,
          " groups");
  types.refine_input(0, order.inverse()(x));
  types.refine_input(1, order.inverse()(weights));

  Shape y = Shape::of_rank(rank);
  y[0] = x[0];
  if (weights[-1].known()) y[-1] = checked_multiply(weights[-1].size(), groups);
  for (int i = 0; i < axes; ++i) {
    if (!x[i + 1].has_extent() || !weights[i + 1].known()) continue;
    y[i + 1] = spread_of(*this, types.input(0), types.input(1), i).size;
  }
  if (types.has_input(2)) types.refine_input(2, {y[-1]});
  types.refine_output(0, order.inverse()(y));
}

AxisMap ConvTranspose::axis_map(const Ports& ports) const {
  AxisMap map;
  const int axes = ports.input(0).rank() - 2;
  const Ints batch = map.add(AxisRole::mapped);
  const Ints space = map.add(AxisRole::windowed, axes);
  const Ints taps = map.add(AxisRole::reduced, axes);
  const Ints in = map.add(groups == 1 ? AxisRole::reduced : AxisRole::opaque);
  const Ints filters = map.add(groups == 1 ? AxisRole::mapped : AxisRole::opaque);
  const Ints of_group = groups == 1 ? filters : map.add(AxisRole::opaque);
  map.inputs = {detail::arranged(channels, batch, in, space),
                detail::arranged(channels, in, of_group, taps), filters};
  map.outputs = {detail::arranged(channels, batch, filters, space)};
  return map;
}

std::optional<Relayout> ConvTranspose::relayout(const Ports& ports,
                                                const Permutation& /*offered*/) const {
  return detail::channels_last(*this, ports, 2);
}

PortLayouts ConvTranspose::layouts(const Ports& ports, std::span<const Layout> /*previous*/) const {
  return detail::conv_layouts(channels, ports);
}

void ConvTranspose::lower(detail::Lowering& node) const {
  using detail::Operand;
  using detail::Traced;
  const Conv conv = adjoint_of(*this, node.input(0).shape, node.input(1).shape);
  const Ints& shape = node.output(0).shape;
  const detail::Window window =
      detail::SlidingWindow(conv, shape.size(), conv.kernel).for_engine(shape);
  const Operand x = detail::window_input(node, 0, channels);
  const Operand weights = detail::window_input(node, 1, channels);
  detail::write_window_output(node, channels, [&](const Operand& y) {
    node.emit(detail::ConvTransposeCall{x, weights, y, window, groups});
    if (!node.has_input(2)) return;
    const Operand& bias = node.input(2);
    node.map(Traced::input(0, y.dtype) + Traced::input(1, bias.dtype), std::array{y, bias}, y);
  });
}

std::vector<AnyValue> ConvTranspose::gradient(const Backward& node) const {
  return detail::core_gradient(detail::conv_transpose_rule, this, node);
}

}  // namespace tenon::ops

std::vector<tenon::AnyValue> tenon::detail::gradient_of_conv_transpose(const void* descriptor,
                                                                       const Backward& node) {
  using namespace ops;
  Graph& g = node.graph();
  const AnyValue x = node.input(0);
  const Conv conv = adjoint_of(self<ConvTranspose>(descriptor), x.shape(), node.input(1).shape());
  const Shape& sizes = x.shape();
  const Shape windows = SlidingWindow(conv, sizes.rank(), conv.kernel)
                            .output(node.output().shape(), sizes[channel_axis(conv.channels)]);
  const auto resized = [&](AnyValue value, const Shape& from, const Shape& to) -> AnyValue {
    if (same_sizes(from, to)) return value;
    Pad pad{decltype(Pad::pads)::filled(to.rank(), 0)};
    for (int axis = 0; axis < to.rank(); ++axis) {
      pad.pads.push_back((to[axis].extent() - from[axis].extent()).value());
    }
    return g.add(pad, value);
  };

  std::vector<AnyValue> gradients(node.input_count());
  if (node.wants(0))
    gradients[0] = resized(g.add(conv, node.gradient(), node.input(1)), windows, sizes);
  if (node.wants(1)) {
    const ConvWeightsGradient op{conv.kernel,   conv.strides,  conv.dilations, conv.pads,
                                 AutoPad::none, conv.channels, conv.groups};
    gradients[1] = g.add(op, node.gradient(), resized(x, sizes, windows));
  }
  if (node.wants(2)) gradients[2] = sum_per_channel(node.gradient(), conv.channels);
  return gradients;
}
