#include <algorithm>
#include <cmath>
#include <numeric>

#include <tenon/ops/movement.hpp>
#include <tenon/ops/operators.hpp>
#include <tenon/ops/resize.hpp>

namespace tenon {

template detail::Records detail::records(decltype(ops::resizing)&);

namespace ops {
namespace {

/// One axis of a Resize. Each output position is a weighted sum of 1, 2 or 4 input positions.
class Resampling {
 public:
  Resampling(const Resize& op, int i, std::int64_t size)
      : op_(op),
        size_(size),
        scale_(op.sizes.empty() ? op.scales[i]
                                : static_cast<double>(op.sizes[i]) / static_cast<double>(size)),
        exact_count_(op.sizes.empty() ? scale_ * static_cast<double>(size)
                                      : static_cast<double>(op.sizes[i])),
        // In float, as ONNX does, so that a scale of 0.7f takes 10 to 7.
        count_(op.sizes.empty()
                   ? detail::convert<std::int64_t>(op.scales[i] * static_cast<float>(size))
                   : op.sizes[i]) {
    if (op.sizes.empty() && scale_ == std::floor(scale_)) {
      count_ = detail::convert<std::int64_t>(exact_count_);
    }
    require(size > 0 || count_ == 0, "an empty axis cannot be resized to ", count_);
  }

  std::int64_t count() const { return count_; }
  bool is_identity() const { return count_ == size_ && (scale_ == 1 || size_ == 0); }

  AnyValue apply(AnyValue x, int axis) const {
    const int taps = 1 << static_cast<int>(op_.mode);
    std::vector positions(taps, std::vector<std::int64_t>(count_));
    std::vector weights(taps, std::vector<double>(count_));
    for (std::int64_t out = 0; out < count_; ++out) {
      const double source = coordinate(static_cast<double>(out));
      const double first = taps == 1 ? nearest(source) : std::floor(source) + 1 - 0.5 * taps;
      double total = 0;
      for (int tap = 0; tap < taps; ++tap) {
        const auto position = static_cast<std::int64_t>(first) + tap;
        positions[tap][out] = std::clamp<std::int64_t>(position, 0, size_ - 1);
        const bool excluded = op_.exclude_outside && positions[tap][out] != position;
        total += weights[tap][out] = excluded ? 0 : weight(std::abs(first + tap - source));
      }
      for (int tap = 0; tap < taps && op_.exclude_outside; ++tap) weights[tap][out] /= total;
    }

    Graph& g = x.graph();
    const Ints along_axis = Ints{count_} + Ints::filled(x.shape().rank() - axis - 1, 1);
    AnyValue sum;
    for (int tap = 0; tap < taps; ++tap) {
      AnyValue term = g.add(Gather{axis}, x, g.constant(Tensor::of({count_}, positions[tap])));
      if (taps > 1) term = term * g.constant(Tensor::of(along_axis, weights[tap]).cast(x.dtype()));
      sum = sum ? sum + term : term;
    }
    return sum;
  }

 private:
  double coordinate(double out) const {
    using enum Resize::Coordinates;
    const auto size = static_cast<double>(size_);
    const double centred = (out + 0.5) / scale_ - 0.5;
    switch (op_.coordinates) {
      case half_pixel: break;
      case half_pixel_symmetric:
        return centred + size / 2 * (1 - static_cast<double>(count_) / exact_count_);
      case pytorch_half_pixel: return count_ > 1 ? centred : 0;
      case align_corners:
        return count_ > 1 ? out * (size - 1) / static_cast<double>(count_ - 1) : 0;
      case asymmetric: return out / scale_;
    }
    return centred;
  }

  double nearest(double source) const {
    // A scale such as 5 / 3 is inexact, which must not tip a position that lies on a boundary.
    constexpr double slack = 1e-9;
    switch (op_.rounding) {
      case Resize::Rounding::round_prefer_floor: return std::ceil(source - 0.5 - slack);
      case Resize::Rounding::round_prefer_ceil: return std::floor(source + 0.5 + slack);
      case Resize::Rounding::floor: return std::floor(source + slack);
      case Resize::Rounding::ceil: break;
    }
    return std::ceil(source - slack);
  }

  /// The triangle, or Keys's cubic, at distance `d`.
  double weight(double d) const {
    const double a = op_.cubic_a;
    if (op_.mode != Resize::Mode::cubic) return 1 - d;
    return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (((d - 5) * d + 8) * d - 4);
  }

  const Resize& op_;
  std::int64_t size_;
  double scale_;
  /// Before it is rounded down.
  double exact_count_;
  std::int64_t count_;
};

bool is_untouched(const Resize& op, int i) { return op.sizes.empty() && op.scales[i] == 1; }

}  // namespace

void Resize::infer(Inference& types) const {
  require(scales.empty() != sizes.empty(), "it needs either scales or sizes");
  require(mode == Mode::nearest || is_float(types.input_type(0).dtype.value_or(DType::f32)),
          "only floating-point tensors can be interpolated");
  types.same_rank(0, 0);
  Shape y = types.input(0);
  const Ints named = detail::resolve_axes(y, axes);
  require(scales.size() + sizes.size() == named.size(), "it needs ", named.size(),
          " scales or sizes, got ", scales.size() + sizes.size());
  for (int i = 0; i < named.size(); ++i) {
    Dim& dim = y[named[i]];
    if (is_untouched(*this, i)) continue;
    if (dim.known()) {
      dim = Resampling(*this, i, dim.size()).count();
    } else {
      dim = sizes.empty() ? Dim() : Dim(sizes[i]);
    }
  }
  types.refine_output(0, y);
}

AnyValue Resize::compose(AnyValue x) const {
  const Ints named = detail::resolve_axes(x.shape(), axes);
  // Inner axes move in the smallest pieces, so they go first, while an enlargement is still small.
  for (int i = named.size() - 1; i >= 0; --i) {
    if (is_untouched(*this, i)) continue;
    const Resampling resampling(*this, i, x.shape()[named[i]].size());
    if (!resampling.is_identity()) x = resampling.apply(x, static_cast<int>(named[i]));
  }
  return x;
}

}  // namespace ops
}  // namespace tenon
