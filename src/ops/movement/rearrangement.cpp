#include <tenon/ops/pooling.hpp>
#include <tenon/ops/rearrangement.hpp>

#include "ops/elementwise/formula.hpp"
#include "ops/movement/movement.hpp"
#include "ops/movement/open_sizes.hpp"
#include "ops/windows/window.hpp"

namespace tenon {

template detail::Records detail::records(decltype(ops::rearrangement)&);

namespace ops {
namespace {

using detail::formula;
using detail::reshape;
using detail::Traced;
using detail::transpose;

/// From [n, the three axes of the channels, h, w] to [n, depth, h, row, w, column].
Permutation spreading(BlockOrder order) {
  return order == BlockOrder::depth_last ? Permutation{0, 3, 4, 1, 5, 2}
                                         : Permutation{0, 1, 4, 2, 5, 3};
}

}  // namespace

void Tile::infer(Inference& types) const {
  types.refine_input(0, Shape::of_rank(repeats.size()));
  Shape y = types.input(0);
  for (int i = 0; i < repeats.size(); ++i) {
    if (repeats[i] == 1) continue;
    y[i] = y[i].has_extent() ? Dim(y[i].extent() * repeats[i]) : Dim();
  }
  types.refine_output(0, y);
}

AnyValue Tile::compose(AnyValue x) const {
  return detail::side_by_side(x, {repeats.begin(), repeats.end()});
}

AnyValue Trilu::compose(AnyValue x, AnyValue diagonal) const {
  Graph& g = x.graph();
  const auto masked = [&](Traced value, Traced row, Traced column, Traced k) {
    return math::where(upper ? column - row >= k : column - row <= k, value, 0);
  };
  return formula(masked, x, detail::counting(g, {x.shape()[-2], 1}),
                 detail::counting(g, {x.shape()[-1]}),
                 diagonal ? reshape(diagonal, {}) : g.constant(Tensor(DType::i64, {})));
}

AnyValue DepthToSpace::compose(AnyValue x) const {
  const Shape& in = x.shape();
  const std::int64_t depth = in[1].size() / (block * block);
  require(in[1].is(depth * block * block), in[1], " channels do not fill squares of side ", block);
  const Permutation spread = spreading(order);
  const Shape blocks{in[0], depth, in[2], block, in[3], block};
  return reshape(transpose(reshape(x, spread.inverse()(blocks)), spread.axes(6)),
                 blocks.merged({1, 2, 4}));
}

AnyValue SpaceToDepth::compose(AnyValue x) const {
  const Shape& in = x.shape();
  const Size height = in[2].extent();
  const Size width = in[3].extent();
  require(height % block == 0 && width % block == 0, "squares of side ", block,
          " do not tile the image");
  const Shape blocks{in[0], in[1], height / block, block, width / block, block};
  const AnyValue gathered = transpose(reshape(x, blocks), spreading(order).inverse().axes(6));
  return reshape(gathered, gathered.shape().merged({1, 4, 5}));
}

void CenterCropPad::infer(Inference& types) const {
  Shape y = types.input(0);
  const Ints named = detail::resolve_axes(y, axes);
  require(sizes.size() == named.size(), "it needs ", named.size(), " sizes, got ", sizes);
  for (int i = 0; i < named.size(); ++i) y[named[i]] = sizes[i];
  types.refine_output(0, y);
}

AnyValue CenterCropPad::compose(AnyValue x) const {
  const Ints named = detail::resolve_axes(x.shape(), axes);
  Pad pad{decltype(Pad::pads)::filled(2 * named.size(), 0), named};
  for (int i = 0; i < named.size(); ++i) {
    const std::int64_t growth = sizes[i] - x.shape()[named[i]].size();
    pad.pads[i] = growth / 2;
    pad.pads[named.size() + i] = growth - growth / 2;
  }
  return x.graph().add(pad, x);
}

AnyValue ReverseSequence::compose(AnyValue x, AnyValue lengths) const {
  Graph& g = x.graph();
  const Ints shape = x.shape().sizes();
  const int time = x.shape().axis(time_axis);
  const int batch = x.shape().axis(batch_axis);
  require(time != batch, "time and the batch must have different axes");
  require(lengths.shape().admits({shape[batch]}), "it needs ", shape[batch], " lengths");
  Ints per_sequence = Ints::filled(shape.size(), 1);
  per_sequence[batch] = shape[batch];
  const auto mirrored = [](Traced t, Traced length) {
    return math::where(t < length, length - 1 - t, t);
  };
  const AnyValue sources =
      formula(mirrored, detail::positions_along(g, shape, time),
              detail::checked_up_to(reshape(lengths, per_sequence), shape[time]));
  return g.add(Pick{}, g.add(SwapAxes{0, time + 1}, g.add(Unsqueeze{{0}}, x)), sources);
}

AnyValue Col2Im::compose(AnyValue x) const {
  const Ints in = x.shape().sizes();
  const std::int64_t taps = detail::product(kernel);
  require(in[1] % taps == 0, in[1], " rows are no multiple of the ", taps, " taps");
  const Ints y = Ints{in[0], in[1] / taps} + sizes;
  const MaxPool geometry{kernel, strides, dilations, pads};
  const Tensor pixels = detail::SlidingWindow(geometry, y.size(), kernel)
                            .tap_pixels(y, x.graph().registry().limits());
  require(pixels.shape()[0] == in[2], "the image has ", pixels.shape()[0], " windows, not ", in[2]);

  const std::int64_t count = detail::product(sizes);
  const AnyValue by_window = transpose(reshape(x, {y[0] * y[1], taps, in[2]}), {2, 1, 0});
  const AnyValue sums = detail::ungather(by_window, x.graph().constant(pixels), 0, count + 1);
  return reshape(transpose(detail::part_of(sums, 0, 0, count), {1, 0}), y);
}

}  // namespace ops
}  // namespace tenon
