#include <tenon/ops/linear.hpp>
#include <tenon/ops/pooling.hpp>
#include <tenon/ops/sampling.hpp>

#include "core/limits.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/movement/movement.hpp"
#include "ops/sampling/interpolation.hpp"
#include "ops/windows/window.hpp"

namespace tenon {

template detail::Records detail::records(decltype(ops::sampling)&);

namespace ops {
namespace {

using detail::cast;
using detail::formula;
using detail::part_of;
using detail::product;
using detail::reshape;
using detail::Traced;
using detail::transpose;
using detail::widened;
using Mode = GridSample::Mode;
using Padding = GridSample::Padding;

/// Interpolates images at given points. The images become a table with a row of channels for each
/// pixel, and a last row of zeros for padding, so that a sample is a weighted sum of gathered rows.
class Sampler {
 public:
  Sampler(const GridSample& op, const AnyValue& x)
      : op_(op), shape_(x.shape().sizes()), pixels_(product(shape_.slice(2, shape_.size()))) {
    require(pixels_ > 0, "the images are empty");
    // Each axis multiplies the taps.
    require(shape_.size() <= 2 + 4, "it samples along at most 4 axes");
    const AnyValue rows =
        transpose(x, Permutation::channels_last(shape_.size()).axes(shape_.size()));
    table_ = detail::fitted_to(reshape(rows, {zero_row(), shape_[1]}), 0, zero_row() + 1);
  }

  /// From [images, points] for each axis, in pixels, to [images, points, channels].
  AnyValue at(const std::vector<AnyValue>& coordinates) const {
    Graph& g = table_.graph();
    std::vector<Tap> taps{{detail::counting(g, {shape_[0], 1}, pixels_),
                           g.constant(Tensor::full(table_.dtype(), {}, 1))}};
    const auto moved = [&](Traced row, Traced offset) {
      return math::min(row + offset, zero_row());
    };
    for (int axis = 2; axis < shape_.size(); ++axis) {
      std::vector<Tap> combined;
      for (const Tap& own : taps_along(axis, coordinates[axis - 2])) {
        for (const Tap& outer : taps) {
          combined.push_back({formula(moved, outer.row, own.row),
                              formula(std::multiplies{}, outer.weight, own.weight)});
        }
      }
      taps = std::move(combined);
    }
    AnyValue sum;
    for (const Tap& tap : taps) {
      const AnyValue term = formula(std::multiplies{}, g.add(Gather{}, table_, tap.row),
                                    g.add(Unsqueeze{{-1}}, tap.weight));
      sum = sum ? formula(std::plus{}, sum, term) : term;
    }
    return sum;
  }

 private:
  struct Tap {
    AnyValue row;
    AnyValue weight;
  };

  std::int64_t zero_row() const { return shape_[0] * pixels_; }

  std::vector<Tap> taps_along(int axis, const AnyValue& given) const {
    // Far enough for any image, and too near to overflow. NaN counts as before the start.
    constexpr double limit = 0x1p40;
    const auto bounded = [&](Traced c) {
      return math::where(c > -limit, math::min(c, limit), -limit);
    };
    const AnyValue coordinate = formula(bounded, given);
    const auto whole = [&](Traced c) {
      return op_.mode == Mode::nearest ? math::round(c) : math::floor(c);
    };
    const AnyValue base = cast(formula(whole, coordinate), DType::i64);
    const int count = 1 << static_cast<int>(op_.mode);
    std::vector<Tap> taps;
    for (int step = -(count - 1) / 2; step <= count / 2; ++step) {
      const auto weight = [&](Traced c) {
        const Traced distance = step > 0 ? step - (c - math::floor(c)) : c - math::floor(c) - step;
        return op_.mode == Mode::cubic ? detail::cubic_weight(distance, -0.75) : 1 - distance;
      };
      taps.push_back({formula([&](Traced pixel) { return offset(axis, pixel + step); }, base),
                      count == 1 ? base.graph().constant(Tensor::full(table_.dtype(), {}, 1))
                                 : formula(weight, coordinate)});
    }
    return taps;
  }

  /// How many rows of the table a position along the axis adds. It may lie beyond the image.
  Traced offset(int axis, const Traced& pixel) const {
    const std::int64_t size = shape_[axis];
    const std::int64_t stride = product(shape_.slice(axis + 1, shape_.size()));
    if (op_.padding == Padding::zeros) {
      return math::where(pixel >= 0 && pixel < size, pixel * stride, zero_row());
    }
    if (op_.padding == Padding::border || size == 1)
      return math::clamp(pixel, 0, size - 1) * stride;
    // A mirror on an edge repeats the pixel beside it, and one on a centre does not.
    const int repeated = op_.align_corners ? 0 : 1;
    const std::int64_t period = 2 * (size - 1 + repeated);
    const Traced ahead = math::where(pixel < 0, -pixel - repeated, pixel);
    const Traced phase = ahead - ahead / period * period;
    return math::where(phase < size, phase, period - repeated - phase) * stride;
  }

  GridSample op_;
  Ints shape_;
  std::int64_t pixels_;
  AnyValue table_;
};

}  // namespace

void GridSample::infer(Inference& types) const {
  const Shape x = types.input(0);
  require(x.rank() > 2, "x must have a batch axis, a channel axis and a spatial axis");
  const int axes = x.rank() - 2;
  types.refine_input(1, Shape{x[0]} + Shape::of_rank(axes) + Shape{axes});
  types.refine_output(0, Shape{types.input(1)[0], x[1]} + types.input(1).slice(1, axes + 1));
}

AnyValue GridSample::compose(AnyValue x, AnyValue grid) const {
  const Ints shape = x.shape().sizes();
  const int axes = shape.size() - 2;
  const Ints space = grid.shape().slice(1, axes + 1).sizes();
  std::vector<AnyValue> coordinates;
  for (int i = 0; i < axes; ++i) {
    const std::int64_t size = shape[i + 2];
    const auto in_pixels = [&](Traced c) {
      return align_corners ? (c + 1) / 2 * (size - 1) : ((c + 1) * size - 1) / 2;
    };
    const AnyValue own = reshape(part_of(grid, -1, axes - 1 - i, 1), {shape[0], product(space)});
    coordinates.push_back(formula(in_pixels, widened(own)));
  }
  const AnyValue samples = cast(Sampler(*this, widened(x)).at(coordinates), x.dtype());
  return reshape(transpose(samples, {0, 2, 1}), shape.slice(0, 2) + space);
}

void AffineGrid::infer(Inference& types) const {
  const int axes = shape.size() - 2;
  require(axes > 0, "shape must have a batch axis, a channel axis and a spatial axis");
  types.refine_input(0, {shape[0], axes, axes + 1});
  types.refine_output(0, Ints{shape[0]} + shape.slice(2, shape.size()) + Ints{axes});
}

AnyValue AffineGrid::compose(AnyValue theta) const {
  Graph& g = theta.graph();
  const Ints space = shape.slice(2, shape.size());
  const std::int64_t pixels = product(space);
  // Each pixel's coordinates, from the last axis to the first, and a 1.
  detail::check_table(g.registry().limits(), DType::f64, {pixels, space.size() + 1});
  std::vector<double> points;
  for (std::int64_t pixel = 0; pixel < pixels; ++pixel) {
    std::int64_t rest = pixel;
    for (int i = space.size() - 1; i >= 0; rest /= space[i--]) {
      // A single pixel is both corners, and lies in the middle, as in PyTorch.
      const std::int64_t span = std::max<std::int64_t>(align_corners ? space[i] - 1 : space[i], 1);
      const std::int64_t halves = 2 * (rest % space[i]) - (space[i] - 1);
      points.push_back(static_cast<double>(halves) / static_cast<double>(span));
    }
    points.push_back(1);
  }
  const AnyValue maps = widened(theta);
  const AnyValue plain =
      g.constant(Tensor::of({pixels, space.size() + 1}, points).cast(maps.dtype()));
  return reshape(cast(g.add(MatMul{.transpose_b = true}, plain, maps), theta.dtype()),
                 Ints{shape[0]} + space + Ints{space.size()});
}

void DeformConv::infer(Inference& types) const {
  for (const int input : {0, 1, 2}) types.same_rank(input, 0);
  Shape y = types.input(2);
  y[0].refine(types.input(0)[0]);
  y[1] = types.input(1)[0];
  types.refine_output(0, y);
}

AnyValue DeformConv::compose(AnyValue x, AnyValue weights, AnyValue offsets, AnyValue bias,
                             AnyValue mask) const {
  Graph& g = x.graph();
  const Ints in = x.shape().sizes();
  const int axes = in.size() - 2;
  require(weights.shape().rank() == in.size() && axes > 0,
          "x and the weights must have one rank, of at least 3");
  const std::int64_t filters = weights.shape()[0].size();
  require(in[1] % groups == 0 && filters % groups == 0 && in[1] % offset_groups == 0,
          "the channels and the filters must divide into their groups");
  require(weights.shape()[1].is(in[1] / groups), "the weights must have ", in[1] / groups,
          " input channels");
  const Ints kernel = weights.shape().slice(2, in.size()).sizes();
  const detail::SlidingWindow window(MaxPool{kernel, strides, dilations, pads}, in.size(), kernel);
  const Ints y = window.output(in, filters).sizes();
  const Ints space = y.slice(2, y.size());
  const std::int64_t taps = product(kernel);
  const Shape moves = window.output(in, product({offset_groups, taps, axes}));
  const Shape factors = window.output(in, offset_groups * taps);
  require(offsets.shape().admits(moves), "the offsets must have shape ", moves);
  require(!mask || mask.shape().admits(factors), "the mask must have shape ", factors);
  require(!bias || bias.shape().admits({filters}), "the bias must have ", filters, " values");

  // Each offset group is an image of its own, with a point for each tap of each window.
  const std::int64_t images = in[0] * offset_groups;
  const std::int64_t windows = product(space);
  const Ints points = Ints{images} + kernel + space;
  const AnyValue by_axis = reshape(widened(offsets), {images, taps, axes, windows});
  std::vector<AnyValue> coordinates;
  for (int i = 0; i < axes; ++i) {
    const auto place = [&](Traced offset, Traced tap, Traced start) {
      return offset + (start + tap - window.pads(in)[i]);
    };
    const AnyValue own =
        formula(place, reshape(part_of(by_axis, 2, i, 1), points),
                detail::positions_along(g, points, 1 + i, dilations.empty() ? 1 : dilations[i]),
                detail::positions_along(g, points, 1 + axes + i, strides.empty() ? 1 : strides[i]));
    coordinates.push_back(reshape(own, {images, taps * windows}));
  }
  const Ints grouped = Ints{images, in[1] / offset_groups} + in.slice(2, in.size());
  AnyValue samples = Sampler({}, reshape(widened(x), grouped)).at(coordinates);
  if (mask)
    samples = formula(std::multiplies{}, samples, reshape(mask, {images, taps * windows, 1}));

  const std::int64_t depth = in[1] / groups * taps;
  const AnyValue columns = reshape(transpose(samples, {0, 2, 1}), {in[0], groups, depth, windows});
  AnyValue sums =
      g.add(MatMul{}, reshape(widened(weights), {groups, filters / groups, depth}), columns);
  if (bias) sums = formula(std::plus{}, sums, reshape(bias, {groups, filters / groups, 1}));
  return reshape(cast(sums, x.dtype()), y);
}

}  // namespace ops
}  // namespace tenon
