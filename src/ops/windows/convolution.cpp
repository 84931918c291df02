#include <tenon/graph/rule.hpp>
#include <tenon/ops/convolution.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/ops/shaping.hpp>
#include <tenon/ops/structural.hpp>

#include "ops/elementwise/formula.hpp"
#include "ops/elementwise/half_note.hpp"
#include "ops/windows/window.hpp"

namespace tenon {

template detail::Records detail::records(decltype(ops::convolution)&);

namespace ops {
namespace {

using detail::channel_axis;

detail::SlidingWindow window_of(const Conv& op, const Shape& weights) {
  const int rank = weights.rank();
  require(rank >= 2, "the weights must have an axis of filters and one of channels");
  Shape taps = detail::spatial_sizes(op.channels, weights);
  if (!op.kernel.empty()) {
    require(taps.admits(op.kernel), "the kernel is ", op.kernel, ", but the weights' is ", taps);
    taps.refine(op.kernel);
  }
  return {op, rank, taps};
}

/// Whether the constant `c` can be folded: it varies, if at all, only along the convolution's
/// channels.
bool can_fold(const Match& m) {
  // A GPU would round the new weights or bias to the half type.
  if (!detail::half_note_of(m["conv"].node()).empty()) return false;
  const Shape& y = m["conv"].shape();
  const Shape& c = m["c"].shape();
  if (c.rank() > y.rank() || !m["w"].node().is_constant) return false;
  const int channels = y.axis(channel_axis(m.op<Conv>("conv").channels)) - y.rank();
  for (int axis = -c.rank(); axis < 0; ++axis) {
    if (!c[axis].is(1) && (axis != channels || !c[axis].is(y[axis].size()))) return false;
  }
  return m["w"].shape()[0].known();
}

/// Whether the weights are all multiples of 1/256, as in an edge detector or a box filter. Such a
/// filter gives exact results on whole numbers, zeros among them, which rounded weights would not.
bool is_exact_filter(const AnyValue& w) {
  const auto* constant = w.node().op.as<Constant>();
  if (constant == nullptr) return false;
  const auto is_exact = [](const auto& weights) {
    const auto is_round = [](double each) { return each * 256 == std::floor(each * 256); };
    // Zeros stay exact under any finite scale.
    return std::ranges::all_of(weights, is_round) &&
           std::ranges::any_of(weights, [](double each) { return each != 0; });
  };
  return w.dtype() == DType::f32 ? is_exact(constant->value.values<float>())
                                 : is_exact(constant->value.values<double>());
}

/// Weights that are stored in a half type would have to be rounded or take twice the memory, and an
/// infinite scale would meet zeros among them.
bool can_scale_weights(const Match& m) {
  const auto* scale = m["c"].node().op.as<Constant>();
  const auto is_finite = [](double each) { return std::isfinite(each); };
  const AnyValue w = m["w"];
  return !detail::is_half(w.type()) && !detail::is_implicit_cast(m.graph(), w.node()) &&
         can_fold(m) && !is_exact_filter(w) &&
         (scale == nullptr || std::ranges::all_of(scale->value.to_vector<double>(), is_finite));
}

/// `c` with one element for each filter.
AnyValue per_filter(const Match& m) {
  const AnyValue flat = m.graph().add(Reshape{{-1}}, m["c"]);
  return m.graph().add(Expand{{m["w"].shape()[0].size()}}, flat);
}

/// The same convolution, under the same name, on other weights.
AnyValue with_weights(const Match& m, const AnyValue& w, const AnyValue& b) {
  AnyValue y = m.graph().add(m.op<Conv>("conv"), m["x"], w, b);
  m.graph().rename(y.entry().node, m["conv"].node().name);
  return y;
}

AnyValue fold_scale(const Match& m) {
  const int rank = m["w"].shape().rank();
  const AnyValue scale = per_filter(m);
  const AnyValue w = m["w"] * m.graph().add(Unsqueeze{detail::iota(rank).slice(1, rank)}, scale);
  const AnyValue b = m["b"] ? m["b"] * scale : AnyValue();
  return with_weights(m, w, b);
}

AnyValue fold_shift(const Match& m) {
  const AnyValue b = m["b"] ? m["b"] + per_filter(m) : per_filter(m);
  return with_weights(m, m["w"], b);
}

}  // namespace

void Conv::infer(Inference& types) const {
  if (types.input(1).has_rank() && !types.input(0).has_rank()) {
    types.refine_input(0, Shape::of_rank(types.input(1).rank()));
  }
  if (!types.same_rank(0, 0)) return;
  const int channel = channel_axis(channels);
  Shape x = types.input(0);
  types.refine_input(1, Shape::of_rank(x.rank()));
  Shape weights = types.input(1);
  const detail::SlidingWindow window = window_of(*this, weights);

  if (weights[channel].known()) {
    const std::int64_t expected = detail::checked_multiply(weights[channel].size(), groups);
    require(x[channel].admits(expected), "weights expect ", expected, " input channels, got ",
            x[channel]);
    x[channel].refine(expected);
  } else if (x[channel].known()) {
    require(x[channel].size() % groups == 0, x[channel], " channels do not form ", groups,
            " groups");
    weights[channel] = x[channel].size() / groups;
  }
  if (!weights[0].known()) weights[0] = types.output(0)[channel];
  require(!weights[0].known() || weights[0].size() % groups == 0, weights[0],
          " filters do not form ", groups, " groups");
  if (types.has_input(2)) types.refine_input(2, {weights[0]});
  types.refine_input(1, weights);
  types.refine_output(0, window.output(x, weights[0]));
  types.refine_input(0, x);
  types.refine_input(0, window.input(types.output(0)));
}

AxisMap Conv::axis_map(const Ports& ports) const {
  AxisMap map;
  const int axes = ports.input(0).rank() - 2;
  const Ints batch = map.add(AxisRole::mapped);
  const Ints space = map.add(AxisRole::windowed, axes);
  const Ints taps = map.add(AxisRole::reduced, axes);
  // With groups, the channels that a filter sums over depend on the filter.
  const Ints filters = map.add(groups == 1 ? AxisRole::mapped : AxisRole::opaque);
  const Ints in = map.add(groups == 1 ? AxisRole::reduced : AxisRole::opaque);
  const Ints in_group = groups == 1 ? in : map.add(AxisRole::reduced);
  map.inputs = {detail::arranged(channels, batch, in, space),
                detail::arranged(channels, filters, in_group, taps), filters};
  map.outputs = {detail::arranged(channels, batch, filters, space)};
  return map;
}

std::optional<Reach> Conv::reach(const Ports& ports, int axis) const {
  return window_of(*this, ports.input(1)).reach_of(*this, ports.input(0), axis, 0);
}

std::optional<Relayout> Conv::relayout(const Ports& ports, const Permutation& /*offered*/) const {
  return detail::channels_last(*this, ports, 2);
}

PortLayouts Conv::layouts(const Ports& ports, std::span<const Layout> /*previous*/) const {
  return detail::conv_layouts(channels, ports);
}

void Conv::lower(detail::Lowering& node) const {
  const detail::Operand x = detail::window_input(node, 0, channels);
  const detail::Operand weights = detail::window_input(node, 1, channels);
  const auto bias =
      node.has_input(2) ? std::optional(node.staged(node.input(2), x.dtype)) : std::nullopt;
  const detail::Window window =
      window_of(*this, node.input(1).shape).for_engine(node.input(0).shape);
  detail::write_window_output(node, channels, [&](const detail::Operand& y) {
    node.emit(detail::ConvCall{x, weights, bias, y, window, groups});
  });
}

/// Together these fold batch normalisation, which is composed of a scale and a shift.
std::vector<Rule> Conv::rules() {
  const Pattern conv = Pattern::of<Conv>("x", "w", "b").named("conv");
  return {{.name = "fold-scale-into-conv",
           .pattern = Pattern::of<Mul>(conv, Pattern::constant("c")),
           .when = can_scale_weights,
           .replace = fold_scale},
          {.name = "fold-shift-into-conv",
           .pattern = Pattern::of<Add>(conv, Pattern::constant("c")),
           .when = can_fold,
           .replace = fold_shift}};
}

}  // namespace ops
}  // namespace tenon
