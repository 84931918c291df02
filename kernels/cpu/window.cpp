/// Depthwise convolution, pooling and its gradient, a row of output pixels at a time.

#include <span>
#include <utility>

#include "cpu/epilogue.hpp"
#include "cpu/pooling_loops.hpp"
#include "cpu/simd.hpp"
#include "engine/long_sums.hpp"
#include "portable/sliding.hpp"

namespace tenon::detail::kernels::simd {
namespace {

/// Cuts each row of output pixels into runs, wherever the taps inside the input or its padding
/// change.
class Runs {
 public:
  Runs(const Window& window, const Ints& x, const Ints& y, const Target& target, Scratch& scratch)
      : sliding(window, x, y),
        channels(y.back()),
        rows(sliding.pixels() / sliding.output[2]),
        x_stride(window.stride[2] * channels),
        vector_width_(target.inner.f32.width) {
    const std::int64_t most_taps = std::min(sliding.taps(), product(x) / channels);
    row_cost = sliding.output[2] * ceil_div(channels, vector_width_) * (most_taps + 8);
    workers = target.workers.for_cost(checked_multiply(rows, row_cost));
    taps_ = {scratch, workers, most_taps};
    for (std::int64_t at = 1; at < sliding.output[2]; ++at) {
      if (sliding.inside(2, at) != sliding.inside(2, at - 1) ||
          sliding.inside_padding(2, at) != sliding.inside_padding(2, at - 1)) {
        bounds_.push_back(at);
      }
    }
    bounds_.push_back(sliding.output[2]);
  }

  /// Calls `f(position, first pixel, pixels, taps)`.
  template <class F>
  void for_each(const Frame& frame, std::int64_t row, int worker, const F& f) const {
    const std::int64_t first_pixel = row * sliding.output[2];
    Sliding::Position position = sliding.position(first_pixel);
    Tap* taps = taps_.at(frame, worker);
    for (std::size_t i = 0; i + 1 < bounds_.size(); ++i) {
      position.at[2] = bounds_[i];
      std::size_t count = 0;
      sliding.for_each_tap(position, [&](std::int64_t tap, std::int64_t pixel) {
        taps[count++] = {pixel * channels, tap * vector_width_};
      });
      f(position, first_pixel + bounds_[i], bounds_[i + 1] - bounds_[i], std::span(taps, count));
    }
  }

  float divisor(PoolCall::Kind kind, const Sliding::Position& position) const {
    return kind == PoolCall::Kind::max ? 1 : static_cast<float>(sliding.divisor(kind, position));
  }

  Sliding sliding;
  std::int64_t channels;
  std::int64_t rows;
  std::int64_t x_stride;
  std::int64_t row_cost = 0;
  Workers workers;

 private:
  std::int64_t vector_width_;
  RecycledVector<std::int64_t> bounds_{0};
  PerWorker<Tap> taps_;
};

/// It tells the sets by their vectors, since naming their other loops would link those.
const PoolingLoops& pooling_loops([[maybe_unused]] const Target& target) {
#if defined(__x86_64__)
  if (target.inner.f32.width == 16) return avx512_pooling;
  if (target.inner.f32.width == 8) return avx2_pooling;
#endif
#if defined(__x86_64__) || defined(__aarch64__)
  return baseline_pooling;
#else
  fail("this processor has no tuned kernels");
#endif
}

using Stencil = void (*)(const StencilRow&);

/// Null unless there is a loop for this very window.
Stencil stencil_for(const Sliding& sliding, const InnerLoops& inner) {
  const Window& window = sliding.window;
  const std::int64_t side = window.taps[2];
  const std::int64_t stride = window.stride[2];
  const bool suits = (side == 3 || side == 5) && window.taps == Window::Triple{1, side, side} &&
                     stride <= 2 && window.dilation == Window().dilation && sliding.input[0] == 1 &&
                     sliding.output[0] == 1 && window.pad_begin[0] == 0 &&
                     sliding.output[2] >= StencilRow::least_pixels && window.pad_begin[2] < side &&
                     sliding.source(2, sliding.output[2] - 1) < sliding.input[2];
  return suits ? inner.stencils[side / 2 - 1][stride - 1] : nullptr;
}

class ChannelFilter final : public RowKernel {
 public:
  ChannelFilter(const ConvCall& call, const MatrixLayout& filters, const Target& target,
                Scratch& scratch)
      : ChannelFilter(call, call.bias, call.epilogue, target.inner.depthwise, target, scratch) {
    const MatrixLayout by_channel{filters.dtype, StridedOffsets(), filters.rows, runs_.channels,
                                  filters.matrices.run_stride()};
    weights_.emplace(call.weights.address, Packing{by_channel, target.inner.f32.width, 1},
                     target.packings, runs_.workers, scratch);
    stencil_ = stencil_for(runs_.sliding, target.inner);
    if (stencil_ != nullptr) by_stencil_ = runs_.channels / vector_width_ * vector_width_;
  }

  ChannelFilter(const PoolCall& call, const Target& target, Scratch& scratch)
      : ChannelFilter(call, std::nullopt, std::nullopt,
                      call.kind == PoolCall::Kind::max ? pooling_loops(target).max
                                                       : pooling_loops(target).mean,
                      target, scratch) {
    pooling_ = call.kind;
  }

  void run(const Frame& frame) const override {
    const float* weights = fetch_weights(frame);
    runs_.workers.parallel_ranges(runs_.rows, runs_.row_cost,
                                  [&](auto first, auto last, int worker) {
                                    for (std::int64_t row = first; row < last; ++row)
                                      filter_row(frame, weights, row, worker);
                                  });
  }

  void run_rows(const Frame& frame, std::int64_t first, std::int64_t last,
                int worker) const override {
    const float* weights = fetch_weights(frame);
    for (std::int64_t row = first; row < last; ++row) filter_row(frame, weights, row, worker);
  }

 private:
  using Loop = void (*)(const WindowRun&);

  ChannelFilter(const auto& call, const std::optional<Operand>& bias,
                const std::optional<MapCall>& epilogue, Loop loop, const Target& target,
                Scratch& scratch)
      : x_(call.x.address),
        runs_(call.window, call.x.shape, call.y.shape, target, scratch),
        filter_size_(runs_.sliding.taps()),
        vector_width_(target.inner.f32.width),
        loop_(loop),
        epilogue_(call.y, bias, epilogue, target.loops, runs_.workers, scratch) {}

  const float* fetch_weights(const Frame& frame) const {
    return weights_ ? reinterpret_cast<const float*>(weights_->fetch(frame, runs_.workers))
                    : nullptr;
  }

  void filter_row(const Frame& frame, const float* weights, std::int64_t row, int worker) const {
    if (by_stencil_ > 0) slide_stencil(frame, weights, row);
    if (by_stencil_ < runs_.channels) filter_runs(frame, weights, row, worker);
    const std::int64_t width = runs_.sliding.output[2];
    epilogue_.run_rest(frame, row * width, width, 0, runs_.channels, worker);
  }

  void slide_stencil(const Frame& frame, const float* weights, std::int64_t row) const {
    const Sliding& sliding = runs_.sliding;
    const std::int64_t at = row % sliding.output[1];
    const Sliding::Span taps = sliding.inside(1, at);
    const std::int64_t top = taps.size() > 0 ? sliding.source(1, at, taps.first) : 0;
    const std::int64_t source = row / sliding.output[1] * sliding.input[1] + top;
    stencil_({.x = frame.at<const float>(x_) + source * sliding.input[2] * runs_.channels,
              .weights = weights + taps.first * sliding.window.taps[2] * vector_width_,
              .rows = taps.size(),
              .width = sliding.input[2],
              .pad = sliding.window.pad_begin[2],
              .pixels = sliding.output[2],
              .channels = by_stencil_,
              .output = epilogue_.output(frame, row * sliding.output[2], 0)});
  }

  void filter_runs(const Frame& frame, const float* weights, std::int64_t row, int worker) const {
    runs_.for_each(frame, row, worker,
                   [&](const auto& position, auto first, auto pixels, auto taps) {
                     loop_({.x = frame.at<const float>(x_) + by_stencil_,
                            .x_stride = runs_.x_stride,
                            .taps = taps.data(),
                            .tap_count = std::ssize(taps),
                            .pixels = pixels,
                            .channels = runs_.channels - by_stencil_,
                            .weights = weights + by_stencil_ * filter_size_,
                            .filter_size = filter_size_,
                            .divisor = pooling_ ? runs_.divisor(*pooling_, position) : 1,
                            .output = epilogue_.output(frame, first, by_stencil_)});
                   });
  }

  Address x_;
  Runs runs_;
  std::int64_t filter_size_;
  std::int64_t vector_width_;
  Loop loop_;
  Stencil stencil_ = nullptr;
  /// How many of the first channels go to the stencil.
  std::int64_t by_stencil_ = 0;
  Epilogue<float> epilogue_;
  std::optional<PackedWeights> weights_;
  std::optional<PoolCall::Kind> pooling_;
};

/// Windows may overlap, so an image has one worker. It is zeroed just ahead of the additions.
void unpool_image(const UnpoolCall& call, const Runs& runs, void (*loop)(const UnpoolRun&),
                  const Frame& frame, std::int64_t image, int worker) {
  const std::int64_t rows = runs.rows / runs.sliding.images;
  const std::int64_t image_size = call.y.size() / runs.sliding.images;
  auto* y = frame.at<float>(call.y.address);
  std::int64_t zeroed = image * image_size;
  const auto zero_until = [&](std::int64_t end) {
    if (end > zeroed) std::fill(y + std::exchange(zeroed, end), y + end, 0.0F);
  };
  for (std::int64_t row = image * rows; row < (image + 1) * rows; ++row) {
    runs.for_each(
        frame, row, worker, [&](const auto& position, auto first, auto pixels, auto taps) {
          if (taps.empty()) return;
          zero_until(taps.back().x + (pixels - 1) * runs.x_stride + runs.channels);
          loop({.x = frame.at<const float>(call.x.address),
                .gradient = frame.at<const float>(call.gradient.address) + first * runs.channels,
                .y = y,
                .x_stride = runs.x_stride,
                .taps = taps.data(),
                .tap_count = std::ssize(taps),
                .pixels = pixels,
                .channels = runs.channels,
                .divisor = runs.divisor(call.kind, position)});
        });
  }
  zero_until((image + 1) * image_size);
}

}  // namespace

/// Each window adds to the pixels that it covers. Where many overlap, that is a long running sum.
bool is_tuned(const UnpoolCall& call) {
  const Window& window = call.window;
  std::int64_t overlap = 1;
  for (int axis = 0; axis < 3; ++axis) {
    const std::int64_t reach = (window.taps[axis] - 1) * window.dilation[axis] + 1;
    overlap *= std::min(
        {window.taps[axis], ceil_div(reach, window.stride[axis]), call.gradient.shape[axis + 1]});
  }
  return call.y.dtype == DType::f32 && call.x.size() > 0 && call.gradient.size() > 0 &&
         overlap <= longest_run;
}

SharedKernel depthwise_kernel(const ConvCall& call, const MatrixLayout& filters,
                              const Target& target, Scratch& scratch) {
  return make_recycled<ChannelFilter>(call, filters, target, scratch);
}

SharedKernel row_kernel(const PoolCall& call, const Target& target, Scratch& scratch) {
  return make_recycled<ChannelFilter>(call, target, scratch);
}

Step prepare(const PoolCall& call, const Target& target, Scratch& scratch) {
  return row_kernel(call, target, scratch);
}

Step prepare(const UnpoolCall& call, const Target& target, Scratch& scratch) {
  const auto loop = call.kind == PoolCall::Kind::max ? pooling_loops(target).max_gradient
                                                     : pooling_loops(target).mean_gradient;
  return [call, loop, runs = Runs(call.window, call.y.shape, call.gradient.shape, target, scratch)](
             const Frame& frame) {
    const std::int64_t images = runs.sliding.images;
    runs.workers.parallel_ranges(images, runs.rows / images * runs.row_cost,
                                 [&](auto first, auto last, int worker) {
                                   for (auto image = first; image < last; ++image)
                                     unpool_image(call, runs, loop, frame, image, worker);
                                 });
  };
}

}  // namespace tenon::detail::kernels::simd
