/// With stride s, every s-th output uses the same taps. So a transposed convolution is an ordinary
/// one with s times the filters, whose results are interleaved; it multiplies no inserted zeros.

#include <tenon/ops/convolution.hpp>
#include <tenon/ops/movement.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/ops/structural.hpp>

#include "ops/window.hpp"

namespace tenon::ops {
namespace {

using detail::checked_add;
using detail::checked_multiply;

/// One spatial axis.
struct Spread {
  std::int64_t taps;
  std::int64_t stride;
  std::int64_t dilation;
  /// The output is this part of all that the kernels reach.
  std::int64_t start = 0;
  std::int64_t size = 0;

  std::int64_t span() const { return checked_multiply(taps - 1, dilation) + 1; }
  std::int64_t taps_per_phase() const { return detail::ceil_div(span(), stride); }

  /// For each phase, its taps in the order that Conv meets them. `taps` stands for a zero.
  Tensor phases() const {
    Tensor table = Tensor::uninitialised(DType::i64, {stride, taps_per_phase()});
    auto next = table.values<std::int64_t>().begin();
    for (std::int64_t phase = 0; phase < stride; ++phase) {
      for (std::int64_t tap = taps_per_phase() - 1; tap >= 0; --tap) {
        const std::int64_t position = tap * stride + phase;
        *next++ = position < span() && position % dilation == 0 ? position / dilation : taps;
      }
    }
    return table;
  }
};

/// Both shapes have their channels last.
Spread spread_of(const ConvTranspose& op, const Shape& x, const Shape& weights, int axis) {
  const auto at = [](const Ints& list, int i, int fallback) {
    return list.empty() ? fallback : list[i];
  };
  Spread spread{weights[axis + 1].size(), at(op.strides, axis, 1), at(op.dilations, axis, 1)};
  require(spread.taps > 0, "the kernel is empty");
  const std::int64_t reach =
      checked_add(checked_multiply(x[axis + 1].size() - 1, spread.stride), spread.span());
  if (op.sizes.empty()) {
    spread.start = at(op.pads, axis, 0);
    spread.size =
        reach - spread.start - at(op.pads, x.rank() - 2 + axis, 0) + at(op.output_padding, axis, 0);
  } else {
    spread.size = op.sizes[axis];
    spread.start = detail::ceil_div(std::max<std::int64_t>(reach - spread.size, 0), 2);
  }
  return spread;
}

AnyValue transposed(AnyValue x, const Permutation& order) {
  return order.is_identity() ? x : x.graph().add(Transpose{order.axes(order.rank())}, x);
}

/// From [channels, taps..., filters of a group] to [filters * phases, taps..., channels of a
/// group].
AnyValue phase_weights(AnyValue weights, const std::vector<Spread>& spreads, std::int64_t groups) {
  Graph& g = weights.graph();
  const int axes = static_cast<int>(spreads.size());
  Ints phases;
  Ints taps;
  Ints tap_counts;
  for (int i = 0; i < axes; ++i) {
    const int axis = 1 + 2 * i;
    const AnyValue with_zero = g.add(Pad{{0, 1}, {axis}}, weights);
    weights = g.add(Gather{axis}, with_zero, g.constant(spreads[i].phases()));
    phases.push_back(axis + 1);
    taps.push_back(axis + 2);
    tap_counts.push_back(spreads[i].taps_per_phase());
  }
  const Ints sizes = weights.shape().sizes();
  const Ints grouped = Ints{groups, sizes[0] / groups} + sizes.slice(1, sizes.size());
  weights = g.add(Transpose{Ints{0, sizes.size()} + phases + taps + Ints{1}},
                  g.add(Reshape{grouped}, weights));
  return g.add(Reshape{Ints{-1} + tap_counts + Ints{grouped[1]}}, weights);
}

/// From [batch, space..., filters * phases] to [batch, space * phases..., filters].
AnyValue interleaved(AnyValue y, const std::vector<Spread>& spreads) {
  Graph& g = y.graph();
  const int axes = static_cast<int>(spreads.size());
  const Ints sizes = y.shape().sizes();
  Ints strides;
  Ints order{0};
  Ints merged{sizes[0]};
  for (int i = 0; i < axes; ++i) {
    strides.push_back(spreads[i].stride);
    order = order + Ints{1 + i, axes + 2 + i};
    merged.push_back(checked_multiply(sizes[1 + i], spreads[i].stride));
  }
  const Ints filters{sizes.back() / detail::product(strides)};
  y = g.add(Reshape{sizes.slice(0, axes + 1) + filters + strides}, y);
  return g.add(Reshape{merged + filters}, g.add(Transpose{order + Ints{axes + 1}}, y));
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
    if (!x[i + 1].known() || !weights[i + 1].known()) continue;
    y[i + 1] = spread_of(*this, x, weights, i).size;
  }
  if (types.has_input(2)) types.refine_input(2, {y[-1]});
  types.refine_output(0, order.inverse()(y));
}

std::optional<Relayout> ConvTranspose::relayout(const Ports& ports,
                                                const Permutation& /*offered*/) const {
  return detail::channels_last(*this, ports, 2);
}

PortLayouts ConvTranspose::layouts(const Ports& ports, std::span<const Layout> /*previous*/) const {
  return detail::window_layouts(channels, ports, true);
}

AnyValue ConvTranspose::compose(AnyValue x, AnyValue weights, AnyValue bias) const {
  Graph& g = x.graph();
  const int axes = x.shape().rank() - 2;
  const Permutation order = detail::to_channels_last(channels, axes + 2);
  x = transposed(x, order);
  weights = transposed(weights, order);

  std::vector<Spread> spreads;
  Ints reach;
  for (int i = 0; i < axes; ++i) {
    reach.push_back(
        spreads.emplace_back(spread_of(*this, x.shape(), weights.shape(), i)).taps_per_phase() - 1);
  }
  const Conv conv{.pads = reach + reach, .channels = Channels::last, .groups = groups};
  AnyValue y = interleaved(g.add(conv, x, phase_weights(weights, spreads, groups)), spreads);

  Pad crop{.axes = detail::iota(axes + 1).slice(1, axes + 1)};
  for (const Spread& spread : spreads) crop.pads.push_back(-spread.start);
  for (int i = 0; i < axes; ++i) {
    crop.pads.push_back(spreads[i].start + spreads[i].size - y.shape()[i + 1].size());
  }
  y = g.add(crop, y);
  return transposed(bias ? y + bias : y, order.inverse());
}

}  // namespace tenon::ops
