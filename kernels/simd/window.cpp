/// Depthwise convolution and pooling, a row of output pixels at a time.

#include "cpu/sliding.hpp"
#include "simd/epilogue.hpp"
#include "simd/simd.hpp"

namespace tenon::detail::kernels::simd {
namespace {

/// Where along the width the taps inside the input or its padding change. Ends with the width.
std::vector<std::int64_t> run_bounds(const Sliding& sliding) {
  std::vector<std::int64_t> bounds{0};
  for (std::int64_t at = 1; at < sliding.output[2]; ++at) {
    if (sliding.inside(2, at) != sliding.inside(2, at - 1) ||
        sliding.inside_padding(2, at) != sliding.inside_padding(2, at - 1)) {
      bounds.push_back(at);
    }
  }
  bounds.push_back(sliding.output[2]);
  return bounds;
}

class ChannelFilter {
 public:
  ChannelFilter(const ConvCall& call, const Target& target, Scratch& scratch)
      : ChannelFilter(call, call.bias, call.epilogue, target.inner.depthwise, target, scratch) {
    const std::int64_t taps = sliding_.taps();
    const Packing packing{Walk(), 1, taps, taps, channels_, vector_width_, 1};
    weights_.emplace(call.weights.address, packing, target.packings, workers_, scratch);
  }

  ChannelFilter(const PoolCall& call, const Target& target, Scratch& scratch)
      : ChannelFilter(
            call, std::nullopt, std::nullopt,
            call.kind == PoolCall::Kind::max ? target.inner.max_pool : target.inner.mean_pool,
            target, scratch) {
    if (call.kind != PoolCall::Kind::max) mean_ = call.kind;
  }

  void operator()(const Frame& frame) const {
    const float* weights = weights_ ? weights_->fetch(frame, workers_) : nullptr;
    workers_.parallel_ranges(rows_, row_cost_, [&](auto first, auto last, int worker) {
      for (std::int64_t row = first; row < last; ++row) filter_row(frame, weights, row, worker);
    });
  }

 private:
  using Loop = void (*)(const WindowRun&);

  ChannelFilter(const auto& call, const std::optional<Operand>& bias,
                const std::optional<MapCall>& epilogue, Loop loop, const Target& target,
                Scratch& scratch)
      : x_(call.x.address),
        sliding_(call.window, call.x.shape, call.y.shape),
        bounds_(run_bounds(sliding_)),
        channels_(call.y.shape.back()),
        vector_width_(target.inner.width),
        filter_size_(sliding_.taps()),
        most_taps_(std::min(filter_size_, call.x.size() / channels_)),
        rows_(sliding_.pixels() / sliding_.output[2]),
        row_cost_(sliding_.output[2] * ceil_div(channels_, vector_width_) * (most_taps_ + 8)),
        loop_(loop),
        workers_(target.workers.for_cost(checked_multiply(rows_, row_cost_))),
        epilogue_(call.y, bias, epilogue, target.loops, workers_, scratch),
        taps_(scratch, workers_, most_taps_) {}

  void filter_row(const Frame& frame, const float* weights, std::int64_t row, int worker) const {
    const std::int64_t first_pixel = row * sliding_.output[2];
    Sliding::Position position = sliding_.position(first_pixel);
    Tap* taps = taps_.at(frame, worker);
    for (std::size_t i = 0; i + 1 < bounds_.size(); ++i) {
      position.at[2] = bounds_[i];
      std::int64_t count = 0;
      sliding_.for_each_tap(position, [&](std::int64_t tap, std::int64_t pixel) {
        taps[count++] = {pixel * channels_, tap * vector_width_};
      });
      loop_({.x = frame.at<const float>(x_),
             .x_stride = sliding_.window.stride[2] * channels_,
             .taps = taps,
             .tap_count = count,
             .pixels = bounds_[i + 1] - bounds_[i],
             .channels = channels_,
             .weights = weights,
             .filter_size = filter_size_,
             .divisor = mean_ ? static_cast<float>(sliding_.divisor(*mean_, position)) : 1,
             .output = epilogue_.output(frame, first_pixel + bounds_[i], 0)});
    }
    epilogue_.run_rest(frame, first_pixel, sliding_.output[2], 0, channels_, worker);
  }

  Address x_;
  Sliding sliding_;
  std::vector<std::int64_t> bounds_;
  std::int64_t channels_;
  std::int64_t vector_width_;
  std::int64_t filter_size_;
  std::int64_t most_taps_;
  std::int64_t rows_;
  std::int64_t row_cost_;
  Loop loop_;
  Workers workers_;
  Epilogue epilogue_;
  PerWorker<Tap> taps_;
  std::optional<PackedWeights> weights_;
  std::optional<PoolCall::Kind> mean_;
};

}  // namespace

Step prepare_depthwise(const ConvCall& call, const Target& target, Scratch& scratch) {
  return ChannelFilter(call, target, scratch);
}

Step prepare(const PoolCall& call, const Target& target, Scratch& scratch) {
  return ChannelFilter(call, target, scratch);
}

}  // namespace tenon::detail::kernels::simd
