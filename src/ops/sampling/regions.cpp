/// Pooling over regions of interest. These are kernels, since a region's size decides how many
/// pixels it reads.

#include <algorithm>
#include <cmath>

#include <tenon/ops/sampling.hpp>

#include "ops/elementwise/formula.hpp"
#include "ops/movement/movement.hpp"

namespace tenon::ops {
namespace {

using detail::RawTensor;

/// The limit on a region's edges, in pixels. Beyond it, sizes could overflow or sampling never end.
constexpr double farthest = 1 << 16;

/// Calls `f` with a null pointer to the type of the tensor's elements.
template <class F>
void with_elements(const RawTensor& tensor, const F& f) {
  if (tensor.dtype == DType::f32) return f(static_cast<float*>(nullptr));
  f(static_cast<double*>(nullptr));
}

template <class T>
struct Region {
  /// Where its image starts in x.
  std::int64_t origin;
  /// In pixels, down and then across.
  std::array<T, 2> start;
  std::array<T, 2> end;

  Region(const RawTensor& regions, std::int64_t number, const Ints& x, float scale) {
    const T* row = static_cast<const T*>(regions.data) + 5 * number;
    require(row[0] >= 0 && row[0] < static_cast<T>(x[0]), "region ", number, " names image ",
            row[0], " of ", x[0]);
    origin = static_cast<std::int64_t>(row[0]) * x[1] * x[2] * x[3];
    start = {row[2] * scale, row[1] * scale};
    end = {row[4] * scale, row[3] * scale};
    for (const T edge : {start[0], start[1], end[0], end[1]}) {
      require(std::abs(edge) <= farthest, "region ", number, " has an edge at ", edge);
    }
  }
};

/// RoiAlign's samples along one axis of a region.
template <class T>
class Samples {
 public:
  Samples(const RoiAlign& op, const Region<T>& region, int axis, std::int64_t size)
      : size_(size), start_(region.start.at(axis) - (op.half_pixel ? T(0.5) : 0)) {
    const T extent = region.end.at(axis) - region.start.at(axis);
    bin_ = (op.half_pixel ? extent : std::max<T>(extent, 1)) /
           static_cast<T>(axis == 0 ? op.height : op.width);
    count_ =
        op.samples > 0 ? op.samples : static_cast<std::int64_t>(std::ceil(std::max<T>(bin_, 0)));
  }

  /// In each bin.
  std::int64_t count() const { return count_; }

  /// Calls `f(pixel, weight)` for both neighbours of each sample of a bin that is near the image,
  /// and says whether all are.
  template <class F>
  bool for_each_term(std::int64_t bin, const F& f) const {
    bool all = true;
    for (std::int64_t i = 0; i < count_; ++i) {
      T at = start_ + static_cast<T>(bin) * bin_ +
             (static_cast<T>(i) + T(0.5)) * bin_ / static_cast<T>(count_);
      if (at < -1 || at > static_cast<T>(size_) || size_ == 0) {
        all = false;
        continue;
      }
      at = std::clamp<T>(at, 0, static_cast<T>(size_ - 1));
      const auto low = static_cast<std::int64_t>(at);
      const T fraction = at - static_cast<T>(low);
      f(low, 1 - fraction);
      f(std::min(low + 1, size_ - 1), fraction);
    }
    return all;
  }

 private:
  std::int64_t size_;
  T start_;
  T bin_;
  std::int64_t count_;
};

/// One bin of one region of RoiAlign.
template <class T>
struct Bin {
  const Samples<T>& down;
  const Samples<T>& across;
  std::int64_t row;
  std::int64_t column;
  /// Where its image starts in x, and the image's width.
  std::int64_t origin;
  std::int64_t width;
  /// The offset of its first channel in y.
  std::int64_t to;

  /// What the sum of its terms is divided by.
  double divisor() const {
    return std::max(static_cast<double>(down.count() * across.count()), 1.0);
  }

  /// Calls `term(from, weight)` for each term of each sample's interpolation, with an offset in the
  /// first channel of x. Returns whether it has samples, and none of them misses the image.
  template <class F>
  bool for_each_term(const F& term) const {
    bool has_all_columns = across.count() > 0 && down.count() > 0;
    const bool has_all_rows = down.for_each_term(row, [&](std::int64_t line, T line_weight) {
      has_all_columns &= across.for_each_term(column, [&](std::int64_t pixel, T weight) {
        term(origin + line * width + pixel, line_weight * weight);
      });
    });
    return has_all_rows && has_all_columns;
  }
};

template <class T, class F>
void for_each_bin(const RoiAlign& op, const RawTensor& regions, const Ints& x, const F& f) {
  const std::int64_t bins = op.height * op.width;
  for (std::int64_t number = 0; bins > 0 && number < (*regions.shape)[0]; ++number) {
    const Region<T> region(regions, number, x, op.scale);
    const Samples<T> down(op, region, 0, x[2]);
    const Samples<T> across(op, region, 1, x[3]);
    for (std::int64_t bin = 0; bin < bins; ++bin) {
      f(Bin<T>{down, across, bin / op.width, bin % op.width, region.origin, x[3],
               number * x[1] * bins + bin});
    }
  }
}

/// Pools one bin of every channel of x, which has `shape`. A large bin has many terms, so they are
/// summed in f64, for a block of channels at a time.
template <class T>
void pool_bin(const RoiAlign& op, const Bin<T>& bin, const T* x, const Ints& shape, T* y) {
  constexpr std::int64_t block = 64;
  const std::int64_t pixels = shape[2] * shape[3];
  const bool averages = op.mode == RoiAlign::Mode::average;
  for (std::int64_t first = 0; first < shape[1]; first += block) {
    const std::int64_t channels = std::min(block, shape[1] - first);
    std::array<double, block> totals{};
    if (!averages) totals.fill(-HUGE_VAL);
    const bool is_whole = bin.for_each_term([&](std::int64_t from, double weight) {
      for (std::int64_t c = 0; c < channels; ++c) {
        const double term = weight * x[from + (first + c) * pixels];
        totals[c] = averages ? totals[c] + term : math::max(totals[c], term);
      }
    });
    for (std::int64_t c = 0; c < channels; ++c) {
      // A sample that misses the image is 0.
      const double largest = is_whole ? totals[c] : math::max(totals[c], 0);
      y[bin.to + (first + c) * op.height * op.width] =
          static_cast<T>(averages ? totals[c] / bin.divisor() : largest);
    }
  }
}

/// NaN is the largest, as in `MaxPool`.
template <class T>
bool loses_to(T a, T b) {
  return a < b || (std::isnan(b) && !std::isnan(a));
}

RoiAlign forward_of(const RoiAlignGradient& op, const Ints& gradient) {
  return {gradient[2], gradient[3], op.scale, op.samples, op.half_pixel};
}

/// The pixels from one position up to another, that a bin of MaxRoiPool covers along an axis.
template <class T>
std::pair<std::int64_t, std::int64_t> bin_range(const Region<T>& region, int axis, std::int64_t bin,
                                                std::int64_t bins, std::int64_t size) {
  const std::int64_t start = std::llround(region.start.at(axis));
  const std::int64_t extent =
      std::max<std::int64_t>(std::llround(region.end.at(axis)) - start + 1, 1);
  return {std::clamp<std::int64_t>(start + bin * extent / bins, 0, size),
          std::clamp<std::int64_t>(start + detail::ceil_div((bin + 1) * extent, bins), 0, size)};
}

}  // namespace

void RoiAlign::infer(Inference& types) const {
  types.refine_output(0, {Dim(), Dim(), height, width});
}

void RoiAlign::compute_raw(const void* descriptor, std::span<const RawTensor> inputs,
                           std::span<const RawTensor> outputs) {
  const auto& op = detail::self<RoiAlign>(descriptor);
  with_elements(outputs[0], [&]<class T>(T* /*type*/) {
    const Ints& shape = *inputs[0].shape;
    for_each_bin<T>(op, inputs[1], shape, [&](const Bin<T>& bin) {
      pool_bin(op, bin, static_cast<const T*>(inputs[0].data), shape,
               static_cast<T*>(outputs[0].data));
    });
  });
}

std::vector<AnyValue> RoiAlign::gradient(const Backward& node) const {
  if (mode == Mode::max) throw Unsupported("it has no gradient in mode max");
  const RoiAlignGradient op{node.input(0).shape().sizes(), scale, samples, half_pixel};
  return {node.graph().add(op, node.gradient(), node.input(1)), {}};
}

void RoiAlignGradient::infer(Inference& types) const { types.refine_output(0, shape); }

void RoiAlignGradient::compute_raw(const void* descriptor, std::span<const RawTensor> inputs,
                                   std::span<const RawTensor> outputs) {
  const auto& op = detail::self<RoiAlignGradient>(descriptor);
  with_elements(outputs[0], [&]<class T>(T* /*type*/) {
    const auto* gradient = static_cast<const T*>(inputs[0].data);
    const std::span y(static_cast<T*>(outputs[0].data), detail::product(op.shape));
    std::ranges::fill(y, 0);
    const RoiAlign forward = forward_of(op, *inputs[0].shape);
    const std::int64_t pixels = op.shape[2] * op.shape[3];
    const std::int64_t bins = forward.height * forward.width;
    for_each_bin<T>(forward, inputs[1], op.shape, [&](const Bin<T>& bin) {
      const auto share = static_cast<T>(1 / bin.divisor());
      bin.for_each_term([&](std::int64_t from, T weight) {
        for (std::int64_t c = 0; c < op.shape[1]; ++c) {
          y[from + c * pixels] += weight * share * gradient[bin.to + c * bins];
        }
      });
    });
  });
}

std::vector<AnyValue> RoiAlignGradient::gradient(const Backward& node) const {
  const RoiAlign op = forward_of(*this, node.input(0).shape().sizes());
  return {node.graph().add(op, node.gradient(), node.input(1)), {}};
}

void MaxRoiPool::infer(Inference& types) const {
  require(sizes.size() == 2, "it needs 2 sizes, got ", sizes);
  for (const int output : {0, 1}) types.refine_output(output, Shape::of_rank(2) + Shape(sizes));
}

void MaxRoiPool::compute_raw(const void* descriptor, std::span<const RawTensor> inputs,
                             std::span<const RawTensor> outputs) {
  const auto& op = detail::self<MaxRoiPool>(descriptor);
  const Ints& shape = *inputs[0].shape;
  const std::int64_t bins = detail::product(op.sizes);
  with_elements(outputs[0], [&]<class T>(T* /*type*/) {
    const auto* x = static_cast<const T*>(inputs[0].data);
    const std::span y(static_cast<T*>(outputs[0].data), detail::product(*outputs[0].shape));
    for (std::int64_t to = 0; to < std::ssize(y); ++to) {
      const Region<T> region(inputs[1], to / bins / shape[1], shape, op.scale);
      const std::int64_t plane = region.origin + to / bins % shape[1] * shape[2] * shape[3];
      const auto [top, bottom] =
          bin_range(region, 0, to % bins / op.sizes[1], op.sizes[0], shape[2]);
      const auto [left, right] = bin_range(region, 1, to % op.sizes[1], op.sizes[1], shape[3]);
      std::int64_t best = -1;
      for (std::int64_t row = top; row < bottom && left < right; ++row) {
        const T* line = x + plane + row * shape[3];
        const T* largest = std::max_element(line + left, line + right, loses_to<T>);
        if (best < 0 || loses_to(x[best], *largest)) best = largest - x;
      }
      y[to] = best < 0 ? 0 : x[best];
      static_cast<std::int64_t*>(outputs[1].data)[to] = best;
    }
  });
}

std::vector<AnyValue> MaxRoiPool::gradient(const Backward& node) const {
  const Ints x = node.input(0).shape().sizes();
  // What the empty bins send to position -1 lands in one more element, and is dropped.
  const AnyValue sums =
      detail::ungather(node.gradient(), node.output(1), 0, detail::product(x) + 1);
  return {detail::reshape(detail::part_of(sums, 0, 0, detail::product(x)), x), {}};
}

}  // namespace tenon::ops
