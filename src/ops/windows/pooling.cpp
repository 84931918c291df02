#include <tenon/ops/indexing.hpp>
#include <tenon/ops/pooling.hpp>
#include <tenon/ops/reduction.hpp>

#include "op/compact.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/movement/movement.hpp"
#include "ops/windows/window.hpp"

namespace tenon {

template detail::Records detail::records(decltype(ops::pooling)&);

namespace ops {
namespace {

using detail::formula;
using detail::reshape;
using detail::Traced;
using Kind = detail::PoolCall::Kind;

template <class Pool>
void infer_pool(const Pool& op, Inference& types) {
  if (!types.input(0).has_rank()) types.refine_input(0, Shape::of_rank(op.kernel.size() + 2));
  const Shape x = types.input(0);
  const detail::SlidingWindow window(op, x.rank(), op.kernel);
  types.refine_output(0, window.output(x, x[detail::channel_axis(op.channels)]));
  types.refine_input(0, window.input(types.output(0)));
}

template <class Pool>
void lower_pool(const Pool& op, Kind kind, detail::Lowering& node) {
  const Ints& shape = node.input(0).shape;
  const detail::Window window =
      detail::SlidingWindow(op, shape.size(), op.kernel).for_engine(shape);
  const detail::Operand x = detail::window_input(node, 0, op.channels);
  detail::write_window_output(node, op.channels, [&](const detail::Operand& y) {
    node.emit(detail::PoolCall{kind, x, y, window});
  });
}

template <class Pool>
std::optional<Reach> pool_reach(const Pool& op, const Shape& x, int axis,
                                std::optional<double> fill) {
  return detail::SlidingWindow(op, x.rank(), op.kernel).reach_of(op, x, axis, fill);
}

template <class Reduce>
AnyValue reduce_space(AnyValue x) {
  const int rank = x.shape().rank();
  require(rank > 2, "x must have a batch axis, a channel axis and a spatial axis");
  return x.graph().add(Reduce{detail::iota(rank).slice(2, rank)}, x);
}

/// The p-norms of x, given what sums a tensor of its shape.
template <class Summing>
AnyValue norms(const AnyValue& x, int p, const Summing& sum) {
  const auto power = [&](Traced v) { return p == 2 ? v * v : math::pow(math::abs(v), p); };
  const auto root = [&](Traced v) { return p == 2 ? math::sqrt(v) : math::pow(v, 1.0 / p); };
  const AnyValue wide = detail::cast(x, detail::compute_type(x.dtype()));
  return detail::cast(formula(root, sum(formula(power, wide))), x.dtype());
}

Shape unpooled_shape(const MaxUnpool& op, Shape x) {
  const auto& [kernel, strides, pads, shape] = op;
  const int axes = kernel.size();
  require(x.rank() == axes + 2 && (strides.empty() || strides.size() == axes) &&
              (pads.empty() || pads.size() == 2 * axes),
          "the kernel, the strides and the pads must suit the spatial axes of x");
  if (!shape.empty()) return shape;
  for (int i = 0; i < axes; ++i) {
    Dim& dim = x[i + 2];
    const std::int64_t edges = kernel[i] - (pads.empty() ? 0 : pads[i] + pads[axes + i]);
    const std::int64_t stride = strides.empty() ? 1 : strides[i];
    dim = dim.known() ? Dim(detail::checked_multiply(dim.size() - 1, stride) + edges) : Dim();
  }
  return x;
}

}  // namespace

void MaxPool::infer(Inference& types) const { infer_pool(*this, types); }
AxisMap MaxPool::axis_map(const Ports& ports) const { return detail::pool_axes(channels, ports); }
std::optional<Reach> MaxPool::reach(const Ports& ports, int axis) const {
  // Padding is the least value of the type.
  const DType dtype = ports.input_type(0).element();
  return pool_reach(*this, ports.input(0), axis,
                    is_integer(dtype) ? detail::range_of(dtype).first : -HUGE_VAL);
}
std::optional<Relayout> MaxPool::relayout(const Ports& ports,
                                          const Permutation& /*offered*/) const {
  return detail::channels_last(*this, ports, 1);
}
PortLayouts MaxPool::layouts(const Ports& ports, std::span<const Layout> /*previous*/) const {
  return detail::pool_layouts(channels, ports);
}
void MaxPool::lower(detail::Lowering& node) const {
  const detail::Operand& x = node.input(0);
  if (!is_integer(x.dtype) || size_of(x.dtype) == 8) return lower_pool(*this, Kind::max, node);
  // Only f32 has a tuned kernel, and it holds short integers.
  const DType wide = size_of(x.dtype) <= 2 ? DType::f32 : DType::i64;
  const Permutation order = detail::to_channels_last(channels, x.shape.size());
  const detail::Operand y = transposed(node.output(0), order);
  const detail::Operand pooled = node.temporary(wide, y.shape);
  node.emit(
      detail::PoolCall{Kind::max, with_three_spatial_axes(node.staged(transposed(x, order), wide)),
                       with_three_spatial_axes(pooled),
                       detail::SlidingWindow(*this, x.shape.size(), kernel).for_engine(x.shape)});
  // A window of padding alone gives the least value of the wide type.
  const auto least = static_cast<std::int64_t>(detail::range_of(x.dtype).first);
  node.map(math::max(Traced::input(0, wide), Traced(least)), {&pooled, 1}, y);
}

void AveragePool::infer(Inference& types) const { infer_pool(*this, types); }
AxisMap AveragePool::axis_map(const Ports& ports) const {
  return detail::pool_axes(channels, ports);
}
std::optional<Reach> AveragePool::reach(const Ports& ports, int axis) const {
  return pool_reach(*this, ports.input(0), axis, count_padding ? std::optional(0.0) : std::nullopt);
}
std::optional<Relayout> AveragePool::relayout(const Ports& ports,
                                              const Permutation& /*offered*/) const {
  return detail::channels_last(*this, ports, 1);
}
PortLayouts AveragePool::layouts(const Ports& ports, std::span<const Layout> /*previous*/) const {
  return detail::pool_layouts(channels, ports);
}
void AveragePool::lower(detail::Lowering& node) const {
  lower_pool(*this, count_padding ? Kind::mean_with_padding : Kind::mean, node);
}

void LpPool::infer(Inference& types) const { infer_pool(*this, types); }

AnyValue LpPool::compose(AnyValue x) const {
  const Ints shape = x.shape().sizes();
  const detail::SlidingWindow window(*this, shape.size(), kernel);
  // With padding up to the end of the last window, every mean is over all the taps.
  AveragePool mean{kernel, strides, dilations, window.pads(shape), AutoPad::none, channels};
  mean.count_padding = true;
  for (int back = kernel.size(); const std::int64_t spare : window.beyond_reach(shape)) {
    mean.pads[back] = std::max<std::int64_t>(mean.pads[back] - spare, 0);
    ++back;
  }
  return norms(x, p, [&](const AnyValue& powers) {
    return formula([&](Traced v) { return v * detail::product(kernel); },
                   x.graph().add(mean, powers));
  });
}

void ArgMaxPool::infer(Inference& types) const { infer_pool(*this, types); }

AnyValue ArgMaxPool::compose(AnyValue x) const {
  Graph& g = x.graph();
  const Ints shape = x.shape().sizes();
  const detail::SlidingWindow window(*this, shape.size(), kernel);
  const Ints image = detail::spatial_sizes(channels, shape).sizes();
  const int first = detail::spatial_axis(channels, 0);
  const Ints flat = x.shape().merged({first, first + image.size()}).sizes();
  const Tensor table = window.covered_pixels(shape, g.registry().limits());
  require(std::ranges::count(table.values<std::int64_t>(), flat[1]) == 0,
          "a window covers only padding, so it has no position");
  const AnyValue pixels = g.constant(table);

  const AnyValue taps =
      g.add(Gather{1}, detail::fitted_to(reshape(x, flat), 1, flat[1] + 1), pixels);
  const AnyValue winner = g.add(ArgMax{2, false}, taps);
  const AnyValue rows = detail::counting(g, {table.shape()[0], 1}, table.shape()[1]);
  AnyValue pixel =
      g.add(Gather{}, reshape(pixels, {table.size()}), formula(std::plus{}, winner, rows));
  if (column_major) {
    const auto reversed = [&](Traced rest) {
      Traced number = 0;
      for (int i = image.size() - 1; i >= 0; --i) {
        number = number * image[i] + (rest - rest / image[i] * image[i]);
        rest /= image[i];
      }
      return number;
    };
    pixel = formula(reversed, pixel);
  }
  const auto position = [&](Traced own, Traced before, Traced after) {
    return (before * flat[1] + own) * flat[2] + after;
  };
  return reshape(
      formula(position, pixel, detail::positions_along(g, flat, 0),
              detail::positions_along(g, flat, 2)),
      window.output(shape, shape[x.shape().axis(detail::channel_axis(channels))]).sizes());
}

void MaxUnpool::infer(Inference& types) const {
  types.refine_output(0, unpooled_shape(*this, types.input(0)));
}

AnyValue MaxUnpool::compose(AnyValue x, AnyValue positions) const {
  const Ints y = unpooled_shape(*this, x.shape()).sizes();
  Graph& g = x.graph();
  const Ints all{x.shape().element_count()};
  const AnyValue zeros = detail::full(g, {x.dtype(), {detail::product(y)}}, 0);
  return reshape(g.add(ScatterElements{}, zeros, reshape(x, all), reshape(positions, all)), y);
}

AnyValue GlobalMaxPool::compose(AnyValue x) const { return reduce_space<ReduceMax>(x); }
AnyValue GlobalAveragePool::compose(AnyValue x) const { return reduce_space<ReduceMean>(x); }
AnyValue GlobalLpPool::compose(AnyValue x) const { return norms(x, p, reduce_space<ReduceSum>); }

}  // namespace ops
}  // namespace tenon
