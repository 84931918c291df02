/// Conv, ConvTranspose and ConvWeightsGradient are the three derivatives of one trilinear form, so
/// the gradients of each are the other two.

#include "ops/windows/conv_gradient.hpp"

#include "ops/movement/open_sizes.hpp"
#include "ops/windows/window.hpp"

namespace tenon::ops {
namespace {

/// The gradient of an input of shape `x`, from the output's gradient and the weights.
template <class D>
AnyValue transposed(const D& op, const Ints& kernel, const Shape& x, const AnyValue& gradient,
                    const AnyValue& weights) {
  const auto stride = [&](int i) { return op.strides.empty() ? 1 : op.strides[i]; };
  // The window is measured on numbers. A large multiple of the stride stands for an open size,
  // which changes nothing but the positions left over after the last window.
  Ints measured = Ints::filled(x.rank(), 1);
  for (int i = 0; i < kernel.size(); ++i) {
    const int axis = detail::spatial_axis(op.channels, i);
    const bool is_needed = x[axis].known() || (op.auto_pad != AutoPad::none && stride(i) > 1);
    measured[axis] = is_needed ? x[axis].size() : stride(i) << 31;
  }
  const detail::SlidingWindow window(op, x.rank(), kernel);
  detail::SizeAttribute left_over{"output_padding", {}};
  for (int i = 0; const std::int64_t count : window.beyond_reach(measured)) {
    const int axis = detail::spatial_axis(op.channels, i);
    const Size size = x[axis].extent();
    left_over.values.push_back(
        size.is_constant() && size == measured[axis] ? count : (size + count) % stride(i));
    ++i;
  }
  const ConvTranspose adjoint{op.strides, op.dilations, window.pads(measured),
                              {},         op.channels,  op.groups};
  Graph& g = gradient.graph();
  const AnyValue result = detail::add_with_sizes(g, adjoint, {gradient, weights, {}}, {left_over});
  g.refine(result.entry(), {{}, x});
  return result;
}

}  // namespace

std::vector<AnyValue> Conv::gradient(const Backward& node) const {
  return detail::core_gradient(detail::conv_rule, this, node);
}

void ConvWeightsGradient::infer(Inference& types) const {
  for (int i = 0; i < 2; ++i) {
    if (!types.input(i).has_rank()) types.refine_input(i, Shape::of_rank(kernel.size() + 2));
  }
  const int channel = detail::channel_axis(channels);
  const Shape x = types.input(0);
  const detail::SlidingWindow window(*this, x.rank(), kernel);
  const Dim filters = types.input(1)[channel];
  types.refine_input(1, window.output(x, filters));
  require(!filters.known() || filters.size() % groups == 0, filters, " filters do not form ",
          groups, " groups");
  require(!x[channel].known() || x[channel].size() % groups == 0, x[channel],
          " channels do not form ", groups, " groups");
  const Dim in_group = x[channel].known() ? Dim(x[channel].size() / groups) : Dim();
  types.refine_output(0, detail::arranged<Shape>(channels, {filters}, {in_group}, kernel));
}

AxisMap ConvWeightsGradient::axis_map(const Ports& /*ports*/) const {
  AxisMap map;
  const Ints batch = map.add(AxisRole::reduced);
  const Ints space = map.add(AxisRole::opaque, kernel.size());
  const Ints windows = map.add(AxisRole::opaque, kernel.size());
  const Ints taps = map.add(AxisRole::opaque, kernel.size());
  const Ints filters = map.add(groups == 1 ? AxisRole::mapped : AxisRole::opaque);
  const Ints in = map.add(groups == 1 ? AxisRole::mapped : AxisRole::opaque);
  const Ints in_group = groups == 1 ? in : map.add(AxisRole::opaque);
  map.inputs = {detail::arranged(channels, batch, in, space),
                detail::arranged(channels, batch, filters, windows)};
  map.outputs = {detail::arranged(channels, filters, in_group, taps)};
  return map;
}

std::optional<Relayout> ConvWeightsGradient::relayout(const Ports& ports,
                                                      const Permutation& /*offered*/) const {
  return detail::channels_last(*this, ports, 2);
}

PortLayouts ConvWeightsGradient::layouts(const Ports& ports,
                                         std::span<const Layout> /*previous*/) const {
  const Layout x = detail::image_layout(channels, ports);
  return {{x, x}, {detail::filter_layout(channels, x)}};
}

void ConvWeightsGradient::lower(detail::Lowering& node) const {
  const Ints& shape = node.input(0).shape;
  const detail::Window window =
      detail::SlidingWindow(*this, shape.size(), kernel).for_engine(shape);
  const detail::Operand x = detail::window_input(node, 0, channels);
  const detail::Operand gradient = detail::window_input(node, 1, channels);
  detail::write_window_output(node, channels, [&](const detail::Operand& y) {
    node.emit(detail::ConvWeightsCall{x, gradient, y, window, groups});
  });
}

std::vector<AnyValue> ConvWeightsGradient::gradient(const Backward& node) const {
  Graph& g = node.graph();
  const AnyValue x = node.input(0);
  std::vector<AnyValue> gradients(2);
  if (node.wants(0)) {
    gradients[0] = transposed(*this, kernel, x.shape(), node.input(1), node.gradient());
  }
  if (node.wants(1)) {
    const Conv conv{kernel, strides, dilations, pads, auto_pad, channels, groups};
    gradients[1] = g.add(conv, x, node.gradient());
  }
  return gradients;
}

}  // namespace tenon::ops

std::vector<tenon::AnyValue> tenon::detail::gradient_of_conv(const void* descriptor,
                                                             const Backward& node) {
  const auto& conv = self<ops::Conv>(descriptor);
  Graph& g = node.graph();
  const AnyValue x = node.input(0);
  const AnyValue weights = node.input(1);
  const Ints taps = spatial_sizes(conv.channels, weights.shape()).sizes();
  std::vector<AnyValue> gradients(node.input_count());
  if (node.wants(0)) {
    gradients[0] = ops::transposed(conv, taps, x.shape(), node.gradient(), weights);
  }
  if (node.wants(1)) {
    const ops::ConvWeightsGradient op{taps,          conv.strides,  conv.dilations, conv.pads,
                                      conv.auto_pad, conv.channels, conv.groups};
    gradients[1] = g.add(op, x, node.gradient());
  }
  if (node.wants(2)) gradients[2] = sum_per_channel(node.gradient(), conv.channels);
  return gradients;
}
