#include "windows.hpp"

#include "ordering.hpp"

namespace tenon::test {
namespace {

using detail::PoolCall;
using detail::Window;

constexpr std::int64_t in_padding = -1;
/// The last window of a pooling that rounds its size up may reach past the padding.
constexpr std::int64_t beyond_padding = -2;

/// The pixel that each tap of one window reads, counted through the whole batch.
using Taps = std::vector<std::int64_t>;

/// Calls `visit(output pixel, taps)`. Both shapes are [batch, depth, height, width, channels].
void for_each_window(const Window& window, const Ints& x, const Ints& y, const auto& visit) {
  const std::int64_t pixels = y[1] * y[2] * y[3];
  Taps taps(window.taps[0] * window.taps[1] * window.taps[2]);
  const auto coordinates = [](std::int64_t i, std::int64_t height, std::int64_t width) {
    return Window::Triple{i / width / height, i / width % height, i % width};
  };
  for (std::int64_t output = 0; output < y[0] * pixels; ++output) {
    const Window::Triple at = coordinates(output % pixels, y[2], y[3]);
    for (std::int64_t t = 0; t < std::ssize(taps); ++t) {
      const Window::Triple tap = coordinates(t, window.taps[1], window.taps[2]);
      std::int64_t pixel = output / pixels;
      std::int64_t outside = 0;
      for (int axis = 0; axis < 3; ++axis) {
        const std::int64_t size = x[axis + 1];
        const std::int64_t i = at[axis] * window.stride[axis] + tap[axis] * window.dilation[axis] -
                               window.pad_begin[axis];
        if (i < 0 || i >= size) outside = std::min(outside, in_padding);
        if (i >= size + window.pad_end[axis]) outside = beyond_padding;
        pixel = pixel * size + i;
      }
      taps[t] = outside < 0 ? outside : pixel;
    }
    visit(output, taps);
  }
}

/// Calls `visit(position in x, in the weights, in y)` for each product of a convolution. The first
/// is negative for padding.
void for_each_product(const Window& window, std::int64_t groups, const Ints& x, const Ints& y,
                      const auto& visit) {
  const std::int64_t channels = x[4] / groups;
  const std::int64_t filters = y[4];
  for_each_window(window, x, y, [&](std::int64_t output, const Taps& taps) {
    for (std::int64_t filter = 0; filter < filters; ++filter) {
      const std::int64_t first = filter / (filters / groups) * channels;
      std::int64_t weight = filter * std::ssize(taps) * channels;
      for (const std::int64_t pixel : taps) {
        for (std::int64_t c = first; c < first + channels; ++c) {
          visit(pixel * x[4] + c, weight++, output * filters + filter);
        }
      }
    }
  });
}

/// ONNX does not say whether padding is a term, and engines differ. That shows only where it meets
/// a factor that is not finite.
constexpr Interval zero_or_nan{.low = 0, .high = 0, .has_nan = true};

void add_padding_times(const Interval& factor, Sum& sum) {
  if (factor.has_non_finite()) sum.add(zero_or_nan);
}

bool suits_winograd_method(const detail::ConvCall& call) {
  constexpr Window::Triple ones{1, 1, 1};
  const Window& window = call.window;
  return window.taps == Window::Triple{1, 3, 3} && window.stride == ones &&
         window.dilation == ones && call.groups == 1 && call.x.shape[4] >= 16 &&
         call.x.dtype == DType::f32;
}

Taps taps_inside(Taps taps) {
  std::erase_if(taps, [](std::int64_t pixel) { return pixel < 0; });
  return taps;
}

Intervals channel_at(const Taps& pixels, const Intervals& x, std::int64_t channel,
                     std::int64_t channels) {
  Intervals values;
  values.reserve(pixels.size());
  for (const std::int64_t pixel : pixels) values.push_back(x[pixel * channels + channel]);
  return values;
}

/// What a mean divides by.
Interval divisor_of(PoolCall::Kind kind, const Taps& taps, DType lane) {
  const std::int64_t least = kind == PoolCall::Kind::mean ? 0 : in_padding;
  const std::int64_t count = std::ranges::count_if(taps, [&](auto each) { return each >= least; });
  return converted(Interval::of_integer(std::max<std::int64_t>(count, 1)), DType::i64, lane);
}

}  // namespace

std::vector<Sum> sums_of(const detail::ConvCall& call, CallMemory& memory, Sum::Method method) {
  const Intervals x = memory.read(call.x);
  const Intervals weights = memory.read(call.weights);
  std::vector sums(call.y.size(),
                   Sum(call.y.dtype, suits_winograd_method(call) ? method : Sum::Method::direct));
  for_each_product(call.window, call.groups, call.x.shape, call.y.shape,
                   [&](std::int64_t from, std::int64_t weight, std::int64_t to) {
                     if (from < 0) return add_padding_times(weights[weight], sums[to]);
                     sums[to].add_product(x[from], weights[weight]);
                   });
  if (call.bias) {
    const Intervals bias = memory.read(*call.bias);
    for (std::size_t i = 0; i < sums.size(); ++i) sums[i].add(bias[i % bias.size()]);
  }
  return sums;
}

std::vector<Sum> sums_of(const detail::ConvTransposeCall& call, CallMemory& memory) {
  const Intervals x = memory.read(call.x);
  const Intervals weights = memory.read(call.weights);
  std::vector sums(call.y.size(), Sum(call.y.dtype));
  // An output meets padding with each weight of its channel that it has no term for.
  std::vector<std::int64_t> non_finite_met(sums.size());
  for_each_product(call.window, call.groups, call.y.shape, call.x.shape,
                   [&](std::int64_t to, std::int64_t weight, std::int64_t from) {
                     if (to < 0) return;
                     sums[to].add_product(x[from], weights[weight]);
                     if (weights[weight].has_non_finite()) ++non_finite_met[to];
                   });
  std::vector<std::int64_t> non_finite(call.y.shape[4]);
  const std::int64_t channels = call.weights.shape[4];
  for (std::int64_t i = 0; i < std::ssize(weights); ++i) {
    const std::int64_t group = i / (std::ssize(weights) / call.groups);
    if (weights[i].has_non_finite()) ++non_finite[group * channels + i % channels];
  }
  for (std::size_t i = 0; i < sums.size(); ++i) {
    if (non_finite_met[i] < non_finite[i % non_finite.size()]) sums[i].add(zero_or_nan);
  }
  return sums;
}

std::vector<Sum> sums_of(const detail::ConvWeightsCall& call, CallMemory& memory) {
  const Intervals x = memory.read(call.x);
  const Intervals gradient = memory.read(call.gradient);
  std::vector sums(call.y.size(), Sum(call.y.dtype));
  for_each_product(call.window, call.groups, call.x.shape, call.gradient.shape,
                   [&](std::int64_t from, std::int64_t weight, std::int64_t to) {
                     if (from < 0) return add_padding_times(gradient[to], sums[weight]);
                     sums[weight].add_product(x[from], gradient[to]);
                   });
  return sums;
}

std::vector<Sum> sums_of(const detail::UnpoolCall& call, CallMemory& memory) {
  const bool is_max = call.kind == PoolCall::Kind::max;
  const DType lane = call.y.dtype;
  const std::int64_t channels = call.y.shape[4];
  const Intervals x = is_max ? memory.read(call.x) : Intervals();
  const Intervals gradient = memory.read(call.gradient);
  std::vector sums(call.y.size(), Sum(lane));
  const auto send_back = [&](std::int64_t output, const Taps& taps) {
    const Taps inside = taps_inside(taps);
    for (std::int64_t c = 0; c < channels; ++c) {
      const Interval& sent = gradient[output * channels + c];
      if (is_max) {
        const auto winners =
            possible_winners(channel_at(inside, x, c, channels), Extreme::greatest);
        const Interval share = winners.size() == 1 ? sent : hull(sent, Interval::of_real(0));
        for (const std::int64_t tap : winners) sums[inside[tap] * channels + c].add(share);
      } else {
        const Interval share = apply(Primitive::div, lane, sent, divisor_of(call.kind, taps, lane));
        for (const std::int64_t pixel : inside) sums[pixel * channels + c].add(share);
      }
    }
  };
  for_each_window(call.window, call.y.shape, call.gradient.shape, send_back);
  return sums;
}

Intervals pooled(const PoolCall& call, CallMemory& memory) {
  const DType lane = call.y.dtype;
  const std::int64_t channels = call.y.shape[4];
  const Intervals x = memory.read(call.x);
  Intervals y;
  for_each_window(call.window, call.x.shape, call.y.shape, [&](std::int64_t, const Taps& taps) {
    const Taps inside = taps_inside(taps);
    for (std::int64_t c = 0; c < channels; ++c) {
      const Intervals values = channel_at(inside, x, c, channels);
      y.push_back(call.kind == PoolCall::Kind::max
                      ? extreme_of(values, Primitive::max, lane)
                      : apply(Primitive::div, lane, sum_of(values, lane),
                              divisor_of(call.kind, taps, lane)));
    }
  });
  return y;
}

}  // namespace tenon::test
