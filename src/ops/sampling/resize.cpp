/// Resize works on one axis at a time, as a weighted sum of Gathers from constant tables.
///
/// Sizes and coordinates are computed in f32, in the order in which ONNX Runtime computes them.
/// More precision would give other pixels: a scale of 0.2f is slightly more than a fifth, so that
/// 1 / 0.2f is 5 in f32, but rounds down to 4 in f64.

#include <algorithm>
#include <cmath>
#include <numeric>

#include <tenon/ops/movement.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/ops/reduction.hpp>
#include <tenon/ops/resize.hpp>

#include "core/limits.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/sampling/interpolation.hpp"

namespace tenon {

template detail::Records detail::records(decltype(ops::resizing)&);

namespace ops {
namespace {

using detail::Traced;

bool crops(const Resize& op) { return op.coordinates == Resize::Coordinates::tf_crop_and_resize; }
bool antialiases(const Resize& op) { return op.antialias && op.mode != Resize::Mode::nearest; }
bool keeps_aspect(const Resize& op) {
  return !op.sizes.empty() && op.aspect != Resize::Aspect::stretch;
}

/// Of the `i`th axis that the operator names.
float scale_of(const Resize& op, const Shape& x, int i) {
  if (op.sizes.empty()) return op.scales[i];
  const Ints named = detail::resolve_axes(x, op.axes);
  const auto ratio = [&](int j) {
    const std::int64_t size = x[named[j]].size();
    return size == 0 ? 1 : static_cast<float>(op.sizes[j]) / static_cast<float>(size);
  };
  float scale = ratio(i);
  for (int j = 0; keeps_aspect(op) && j < named.size(); ++j) {
    scale = op.aspect == Resize::Aspect::not_larger ? std::min(scale, ratio(j))
                                                    : std::max(scale, ratio(j));
  }
  return scale;
}

/// One axis of a Resize. Each output position is a weighted sum of a run of input positions.
class Resampling {
 public:
  Resampling(const Resize& op, const Shape& x, int i)
      : op_(op),
        axis_(static_cast<int>(detail::resolve_axes(x, op.axes)[i])),
        size_(x[axis_].size()),
        scale_(scale_of(op, x, i)),
        stretch_(antialiases(op) && scale_ < 1 ? 1 / scale_ : 1) {
    const float scaled = scale_ * static_cast<float>(size_);
    if (keeps_aspect(op)) {
      count_ = detail::convert<std::int64_t>(std::round(scaled));
    } else if (!op.sizes.empty()) {
      count_ = op.sizes[i];
    } else if (scale_ == std::floor(scale_)) {
      count_ = detail::checked_multiply(size_, static_cast<std::int64_t>(scale_));
    } else {
      count_ = detail::convert<std::int64_t>(scaled);
    }
    require(size_ > 0 || count_ == 0, "an empty axis cannot be resized to ", count_);
    if (crops(op)) region_ = {op.region[i], op.region[op.region.size() / 2 + i]};
  }

  std::int64_t count() const { return count_; }
  bool keeps_extent() const { return count_ == size_ && region_ == whole; }

  AnyValue resample(const AnyValue& x) const {
    if (keeps_extent() && (scale_ == 1 || size_ == 0 || antialiases(op_))) return x;
    const std::int64_t taps = tap_count();
    detail::check_table(x.graph().registry().limits(), DType::f64, {2, taps, count_});
    std::vector<std::int64_t> positions(taps * count_);
    std::vector<double> weights(taps * count_);
    for (std::int64_t out = 0; out < count_; ++out) {
      const float source = misses(out) ? 0 : coordinate(out);
      const auto first =
          static_cast<std::int64_t>(taps == 1 ? nearest(source) : std::floor(source)) -
          (taps - 1) / 2;
      double total = 0;
      for (std::int64_t at = out, position = first; position < first + taps;
           at += count_, ++position) {
        positions[at] = std::clamp<std::int64_t>(position, 0, size_ - 1);
        const bool excluded = op_.exclude_outside && positions[at] != position;
        total += weights[at] =
            excluded ? 0 : weight(std::abs(static_cast<double>(position) - source) / stretch_);
      }
      if (!op_.exclude_outside && stretch_ == 1) continue;
      for (std::int64_t tap = 0; tap < taps; ++tap) weights[tap * count_ + out] /= total;
    }
    return weighted_sum(x, taps, positions, weights);
  }

  /// Puts `outside` at the positions for which the cropped region lies beyond the input.
  AnyValue extrapolate(const AnyValue& y) const {
    detail::check_table(y.graph().registry().limits(), DType::boolean, {count_});
    std::vector<bool> missed(count_);
    for (std::int64_t out = 0; out < count_; ++out) missed[out] = misses(out);
    if (std::ranges::count(missed, true) == 0) return y;
    const auto fill = [](Traced value, Traced other, Traced is_missed) {
      return math::where(is_missed, other, value);
    };
    return detail::formula(fill, y, y.graph().constant(Tensor::full(y.dtype(), {}, op_.outside)),
                           y.graph().constant(Tensor::of(along_axis(y), missed)));
  }

 private:
  static constexpr std::pair<float, float> whole{0, 1};

  Ints along_axis(const AnyValue& x) const {
    return Ints{count_} + Ints::filled(x.shape().rank() - axis_ - 1, 1);
  }

  std::int64_t tap_count() const {
    if (op_.mode == Resize::Mode::nearest || count_ == 0) return 1;
    const double radius = op_.mode == Resize::Mode::cubic ? 2 : 1;
    return detail::checked_multiply(2, detail::convert<std::int64_t>(std::ceil(radius * stretch_)));
  }

  /// The positions and the weights are [taps, count].
  AnyValue weighted_sum(const AnyValue& x, std::int64_t taps,
                        const std::vector<std::int64_t>& positions,
                        const std::vector<double>& weights) const {
    Graph& g = x.graph();
    const auto terms = [&](std::int64_t first, const Ints& leading) -> AnyValue {
      const auto part = [&](const auto& all, const Ints& shape) {
        const auto start = all.begin() + first * count_;
        return Tensor::of(leading + shape,
                          std::vector(start, start + detail::product(leading + shape)));
      };
      const AnyValue read = g.add(Gather{axis_}, x, g.constant(part(positions, {count_})));
      return taps == 1 ? read : read * g.constant(part(weights, along_axis(x)).cast(x.dtype()));
    };
    // A few taps fuse into one formula, whereas many would make as many nodes.
    if (taps > 4) return g.add(ReduceSum{{axis_}, false}, terms(0, {taps}));
    AnyValue sum = terms(0, {});
    for (std::int64_t tap = 1; tap < taps; ++tap) sum = sum + terms(tap, {});
    return sum;
  }

  bool misses(std::int64_t out) const {
    const float source = coordinate(out);
    const bool is_inside = source >= 0 && source <= static_cast<float>(size_ - 1);
    return crops(op_) && !is_inside;
  }

  /// Where an output position lies in the input.
  float coordinate(std::int64_t position) const {
    using enum Resize::Coordinates;
    const auto out = static_cast<float>(position);
    const auto size = static_cast<float>(size_);
    const auto count = static_cast<float>(count_);
    const float centre = (out + 0.5F) / scale_;
    switch (op_.coordinates) {
      case half_pixel: break;
      case half_pixel_symmetric: {
        const float offset = size / 2 * (1 - count / (scale_ * size));
        // ONNX Runtime takes this one sum in f64.
        return static_cast<float>(offset + (out + 0.5) / scale_ - 0.5);
      }
      case pytorch_half_pixel: return count_ > 1 ? centre - 0.5F : 0;
      case align_corners: return count_ > 1 ? out * (size - 1) / (count - 1) : 0;
      case asymmetric: return out / scale_;
      case tf_half_pixel_for_nn: return centre;
      case tf_crop_and_resize: {
        const auto [start, end] = region_;
        if (count_ <= 1) return (start + end) / 2 * (size - 1);
        const float first = start * (size - 1);
        return first + out * (end - start) * (size - 1) / (count - 1);
      }
    }
    return centre - 0.5F;
  }

  float nearest(float source) const {
    using Rounding = Resize::Rounding;
    // As in ONNX Runtime, a coordinate that rounding errors have moved this far from a half is a
    // tie.
    constexpr float tie = 1e-6F;
    const float below = std::floor(source);
    const float past_half = source - below - 0.5F;
    switch (op_.rounding) {
      case Rounding::round_prefer_floor: return past_half > tie ? below + 1 : below;
      case Rounding::round_prefer_ceil: return past_half >= -tie ? below + 1 : below;
      case Rounding::floor: return below;
      case Rounding::ceil_if_shrinking: return scale_ < 1 ? std::ceil(source) : below;
      case Rounding::ceil: break;
    }
    return std::ceil(source);
  }

  double weight(double distance) const {
    if (op_.mode != Resize::Mode::cubic) return std::max(1 - distance, 0.0);
    return distance < 2 ? detail::cubic_weight(distance, op_.cubic_a) : 0;
  }

  const Resize& op_;
  int axis_;
  std::int64_t size_;
  float scale_;
  /// How much wider than usual the kernel is.
  double stretch_;
  std::int64_t count_ = 0;
  std::pair<float, float> region_ = whole;
};

bool is_untouched(const Resize& op, int i) {
  return op.sizes.empty() && op.scales[i] == 1 && !crops(op);
}

/// The scale of the `i`th axis that the operator names, if that is given and is a whole number.
std::optional<std::int64_t> whole_scale(const Resize& op, int i) {
  const bool is_whole =
      op.sizes.empty() && op.scales[i] >= 1 && op.scales[i] == std::floor(op.scales[i]);
  return is_whole ? std::optional(detail::convert<std::int64_t>(op.scales[i])) : std::nullopt;
}

/// Whether a whole scale just repeats each element that many times.
bool repeats_elements(const Resize& op) {
  using enum Resize::Coordinates;
  using Rounding = Resize::Rounding;
  const bool is_centred = op.coordinates == half_pixel || op.coordinates == pytorch_half_pixel;
  const bool rounds =
      op.rounding == Rounding::round_prefer_floor || op.rounding == Rounding::round_prefer_ceil;
  const bool floors = op.rounding == Rounding::floor || op.rounding == Rounding::ceil_if_shrinking;
  return op.mode == Resize::Mode::nearest &&
         (is_centred ? rounds : op.coordinates == asymmetric && floors);
}

/// The usual upsampling needs no table, so it takes open sizes. Returns null for any other.
AnyValue repeated(const Resize& op, AnyValue x) {
  // Beyond this, coordinates in f32 might round to a neighbour.
  constexpr std::int64_t most_exact = 1 << 17;
  const Ints named = detail::resolve_axes(x.shape(), op.axes);
  for (int i = 0; i < named.size(); ++i) {
    const std::optional<std::int64_t> scale = whole_scale(op, i);
    if (!scale || (*scale > 1 && x.shape()[named[i]].extent() * *scale > most_exact)) return {};
  }
  for (int i = named.size() - 1; i >= 0; --i) {
    const std::int64_t scale = whole_scale(op, i).value_or(1);
    if (scale == 1) continue;
    const AnyValue outputs = detail::counting(x.graph(), {x.shape()[named[i]].extent() * scale});
    x = x.graph().add(Gather{named[i]}, x,
                      detail::formula([=](Traced out) { return out / scale; }, outputs));
  }
  return x;
}

/// The nearest values of an integer type.
AnyValue rounded_to(const AnyValue& x, DType dtype) {
  const bool is_signed = dtype >= DType::i8 && dtype <= DType::i64;
  const double count = std::exp2(8 * size_of(dtype));
  const double low = is_signed ? -count / 2 : 0;
  const auto nearest = [&](Traced v) { return math::clamp(math::round(v), low, low + count - 1); };
  return detail::cast(detail::formula(nearest, x), dtype);
}

}  // namespace

void Resize::infer(Inference& types) const {
  require(scales.empty() != sizes.empty(), "it needs either scales or sizes");
  const DType dtype = types.input_type(0).dtype.value_or(DType::f32);
  require(mode == Mode::nearest || is_float(dtype) || is_integer(dtype),
          "only real numbers can be interpolated");
  types.same_rank(0, 0);
  Shape y = types.input(0);
  const Ints named = detail::resolve_axes(y, axes);
  require(scales.size() + sizes.size() == named.size(), "it needs ", named.size(),
          " scales or sizes, got ", scales.size() + sizes.size());
  require(!crops(*this) || region.size() == 2 * named.size(), "the region needs ", 2 * named.size(),
          " values, got ", region.size());
  for (int i = 0; i < named.size(); ++i) {
    Dim& dim = y[named[i]];
    if (is_untouched(*this, i)) continue;
    if (dim.known()) {
      dim = Resampling(*this, types.input(0), i).count();
    } else if (const std::optional<std::int64_t> scale = whole_scale(*this, i);
               scale && dim.has_extent()) {
      dim = dim.extent() * *scale;
    } else {
      dim = sizes.empty() || keeps_aspect(*this) ? Dim() : Dim(sizes[i]);
    }
  }
  types.refine_output(0, y);
}

AnyValue Resize::compose(AnyValue x) const {
  if (!x.shape().is_static() && repeats_elements(*this)) {
    if (const AnyValue y = repeated(*this, x)) return y;
  }
  std::vector<Resampling> steps;
  // Inner axes move in the smallest pieces, so they go first, while an enlargement is still small.
  for (int i = detail::resolve_axes(x.shape(), axes).size() - 1; i >= 0; --i) {
    if (!is_untouched(*this, i)) steps.emplace_back(*this, x.shape(), i);
  }
  // A scale such as 1.01 may change no size. ONNX Runtime and PyTorch then change nothing.
  if (std::ranges::all_of(steps, &Resampling::keeps_extent)) return x;

  const bool rounds = mode != Mode::nearest && is_integer(x.dtype());
  AnyValue y = x;
  if (rounds) y = detail::cast(y, size_of(x.dtype()) > 2 ? DType::f64 : DType::f32);
  if (mode != Mode::nearest) y = detail::widened(y);
  for (const Resampling& step : steps) y = step.resample(y);
  for (const Resampling& step : steps) y = step.extrapolate(y);
  return rounds ? rounded_to(y, x.dtype()) : detail::cast(y, x.dtype());
}

}  // namespace ops
}  // namespace tenon
