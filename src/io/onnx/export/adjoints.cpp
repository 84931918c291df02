/// Writes the operators that gradients are made of. ONNX has none of them, so each becomes a
/// scatter that adds, a gather or a convolution.

#include "io/onnx/export/counterparts.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/movement/movement.hpp"
#include "ops/windows/window.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;
using Values = std::vector<AnyValue>;

/// Writes the graph that `Compose` makes of the node's inputs.
template <class D, AnyValue (*Compose)(const D&, const Values&)>
Names composed(const NodeExport& n) {
  Graph g;
  g.reorder_automatically(false);
  Values inputs;
  for (int i = 0; i < n.ports.input_count(); ++i) {
    inputs.push_back(g.input(concat("input_", i), {n.dtype(i), n.ports.input(i)}));
  }
  g.output("", Compose(n.op<D>(), inputs));
  return write_parts(n.out, g, n.inputs);
}

/// The summed axes become the first of a matrix, along which ScatterElements adds.
Names unpick(const NodeExport& n) {
  GraphWriter& out = n.out;
  const Shape& x = n.ports.input(0);
  Ints order;
  Ints is_kept = Ints::filled(x.rank(), 1);
  for (const std::int64_t axis : n.op<Unpick>().summed) is_kept[x.axis(axis)] = 0;
  for (const int wanted : {0, 1}) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (is_kept[axis] == wanted) order.push_back(axis);
    }
  }
  const auto matrix = [&](const std::string& tensor) {
    return out.add("Flatten", {transposed(out, tensor, order)},
                   {{"axis", std::int64_t{std::ranges::count(is_kept, 0)}}});
  };
  const std::string size = out.add("Reshape", {n.argument("size"), out.list({1})});
  const auto after_size = [&](const std::string& sizes) {
    return out.add("Concat", {size, sizes}, {{"axis", std::int64_t{0}}});
  };
  const std::string shape = out.add("Shape", {n.inputs[0]});
  const std::string updates = matrix(n.inputs[0]);
  const std::string zeros =
      out.add("Expand", {out.number(n.dtype(), 0),
                         after_size(out.add("Shape", {updates}, {{"start", std::int64_t{1}}}))});
  const std::string sums =
      out.add("ScatterElements", {zeros, matrix(out.add("Expand", {n.inputs[1], shape})), updates},
              {{"reduction", std::string("add")}});
  const std::string kept =
      out.add("Where", {out.cast(out.list(is_kept), DType::boolean), shape, out.list({1})});
  return {out.add("Reshape", {sums, after_size(kept)}, {{"allowzero", flag(true)}})};
}

/// Each position of y gathers its element of x, or else a zero that is put after x.
AnyValue unsliced(const Unslice& op, const Values& inputs) {
  AnyValue y = inputs[0];
  Graph& g = y.graph();
  const Ints axes = resolve_axes(y.shape(), op.axes);
  for (int i = 0; i < op.sizes.size(); ++i) {
    const std::int64_t count = y.shape()[axes[i]].size();
    std::vector<std::int64_t> sources(op.sizes[i], count);
    for (std::int64_t j = 0; j < count; ++j) {
      sources.at(op.starts[i] + j * (op.steps.empty() ? 1 : op.steps[i])) = j;
    }
    y = g.add(Gather{axes[i]}, g.add(Pad{{0, 1}, {axes[i]}}, y),
              g.constant(Tensor::of({op.sizes[i]}, sources)));
  }
  return y;
}

/// `x` with its spatial axes as one, and then `more` axes.
Shape by_pixels(Channels channels, const Shape& x, const Shape& more = {}) {
  const int first = spatial_axis(channels, 0);
  const int end = first + x.rank() - 2;
  return x.slice(0, first) + Shape{x.slice(first, end).element_count()} + more +
         x.slice(end, x.rank());
}

/// Adds what each tap of each window has, `shares`, to the pixel that it reads in an image x.
AnyValue spread_over_taps(const AnyValue& shares, const Tensor& pixels, Channels channels,
                          const Shape& x) {
  const int axis = spatial_axis(channels, 0);
  const std::int64_t count = by_pixels(channels, x)[axis].size();
  // Padding is the pixel after the last.
  const AnyValue sums = ungather(shares, shares.graph().constant(pixels), axis, count + 1);
  return reshape(part_of(sums, axis, 0, count), x);
}

AnyValue max_pool_gradient(const MaxPoolGradient& op, const Values& inputs) {
  Graph& g = inputs[0].graph();
  const Shape x = inputs[0].shape();
  const int axis = spatial_axis(op.channels, 0);
  const Tensor pixels =
      SlidingWindow(op, x.rank(), op.kernel).covered_pixels(x.sizes(), g.registry().limits());
  const AnyValue flat = g.add(Pad{{0, 1}, {axis}}, reshape(inputs[0], by_pixels(op.channels, x)));
  const AnyValue winners = g.add(ArgMax{axis + 1}, g.add(Gather{axis}, flat, g.constant(pixels)));
  const AnyValue taps = counting(g, Ints{pixels.shape()[1]} + Ints::filled(2 - axis, 1));
  const AnyValue shares = g.add(Where{}, g.add(Equal{}, winners, taps),
                                reshape(inputs[1], by_pixels(op.channels, inputs[1].shape(), {1})),
                                g.constant(Tensor(inputs[1].dtype(), {})));
  return spread_over_taps(shares, pixels, op.channels, x);
}

AnyValue average_pool_gradient(const AveragePoolGradient& op, const Values& inputs) {
  const AnyValue& gradient = inputs[0];
  Graph& g = gradient.graph();
  const Shape y = gradient.shape();
  const auto x = arranged<Shape>(op.channels, {y[0]}, {y[channel_axis(op.channels)]}, op.sizes);
  const Tensor pixels =
      SlidingWindow(op, x.rank(), op.kernel).tap_pixels(x.sizes(), g.registry().limits());
  // The mean of an image of ones is a window's number of pixels over its divisor.
  auto pool = with_window<AveragePool>(op);
  pool.count_padding = op.count_padding;
  const AnyValue means =
      g.add(pool, full(g, {gradient.dtype(), arranged<Shape>(op.channels, {1}, {1}, op.sizes)}, 1));
  const AnyValue is_pixel = g.constant(pixels) < product(op.sizes);
  const AnyValue counts = g.add(ReduceSum{{1}}, cast(is_pixel, gradient.dtype()));
  const AnyValue scaled = gradient * means / reshape(counts, means.shape());
  const AnyValue shares = expand_to(reshape(scaled, by_pixels(op.channels, y, {1})),
                                    by_pixels(op.channels, y, {pixels.shape()[1]}));
  return spread_over_taps(shares, pixels, op.channels, x);
}

/// A convolution of x by the gradient, in which the batch takes the place of the channels, and the
/// strides that of the dilations.
AnyValue conv_weights_gradient(const ConvWeightsGradient& op, const Values& inputs) {
  Graph& g = inputs[0].graph();
  const bool is_last = op.channels == Channels::last;
  const int rank = inputs[0].shape().rank();
  const Ints pads = SlidingWindow(op, rank, op.kernel).pads(inputs[0].shape().sizes());
  const auto first = [&](const AnyValue& x) { return is_last ? move_axis(x, -1, 1) : x; };
  const AnyValue grouped = g.add(Regroup{{0, -4, op.groups, -1, -2}}, first(inputs[0]));
  const AnyValue images = g.add(Regroup{{0, -3, -2}}, g.add(SwapAxes{0, 2}, grouped));
  const Conv conv{
      .strides = op.dilations, .dilations = op.strides, .pads = pads, .groups = op.groups};
  const AnyValue taps = g.add(conv, images, g.add(SwapAxes{0, 1}, first(inputs[1])));
  // Where the strides leave pixels over, there are more taps than the kernel has.
  const Slice cut{Ints::filled(rank - 2, 0), op.kernel, iota(rank).slice(2, rank)};
  const AnyValue y = g.add(SwapAxes{0, 1}, g.add(cut, taps));
  return is_last ? move_axis(y, 1, -1) : y;
}

}  // namespace

std::span<const Counterpart> adjoint_counterparts() {
  using enum DType;
  static constexpr Counterpart table[] = {
      {&type_tag<Unpick>, unpick, type_set({i64, f32, f64}), {"size"}},
      {&type_tag<Unslice>, composed<Unslice, unsliced>},
      {&type_tag<MaxPoolGradient>, composed<MaxPoolGradient, max_pool_gradient>},
      {&type_tag<AveragePoolGradient>, composed<AveragePoolGradient, average_pool_gradient>},
      {&type_tag<ConvWeightsGradient>, composed<ConvWeightsGradient, conv_weights_gradient>}};
  return table;
}

}  // namespace tenon::detail::onnx
