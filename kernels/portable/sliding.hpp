#pragma once

#include <algorithm>

#include "engine/calls.hpp"

namespace tenon::detail::kernels {

/// A window's way over a channels-last input. Pixels and taps are numbered in row-major order.
struct Sliding {
  using Triple = Window::Triple;

  /// An output pixel.
  struct Position {
    std::int64_t image;
    Triple at;
  };
  /// Of taps along one axis.
  struct Span {
    std::int64_t first;
    std::int64_t last;

    std::int64_t size() const { return last - first; }
    bool contains(std::int64_t tap) const { return tap >= first && tap < last; }
    friend bool operator==(const Span&, const Span&) = default;
  };

  Window window;
  Triple input;
  Triple output;
  std::int64_t images;

  [[gnu::noinline]] Sliding(const Window& window, const Ints& x, const Ints& y)
      : window(window), input{x[1], x[2], x[3]}, output{y[1], y[2], y[3]}, images(y[0]) {}

  std::int64_t taps() const { return product(Ints::from(window.taps)); }
  std::int64_t pixels() const { return images * output[0] * output[1] * output[2]; }

  Position position(std::int64_t pixel) const {
    Position position{};
    for (int axis = 2; axis >= 0; --axis) {
      position.at[axis] = pixel % output[axis];
      pixel /= output[axis];
    }
    position.image = pixel;
    return position;
  }

  void advance(Position& position) const {
    for (int axis = 2; axis >= 0; --axis) {
      if (++position.at[axis] < output[axis]) return;
      position.at[axis] = 0;
    }
    ++position.image;
  }

  /// The input coordinate that a tap reads.
  std::int64_t source(int axis, std::int64_t at, std::int64_t tap = 0) const {
    return at * window.stride[axis] + tap * window.dilation[axis] - window.pad_begin[axis];
  }

  /// The input pixel that a tap reads. It means nothing if the tap is outside.
  std::int64_t source(const Position& position, const Triple& tap = {}) const {
    std::int64_t pixel = position.image;
    for (int axis = 0; axis < 3; ++axis) {
      pixel = pixel * input[axis] + source(axis, position.at[axis], tap[axis]);
    }
    return pixel;
  }

  /// The taps that read coordinates from `low` up to `high`.
  Span taps_between(int axis, std::int64_t at, std::int64_t low, std::int64_t high) const {
    const std::int64_t start = source(axis, at);
    const std::int64_t dilation = window.dilation[axis];
    const auto taps_before = [&](std::int64_t limit) {
      const std::int64_t taps = dilation == 1 ? limit - start : ceil_div(limit - start, dilation);
      return std::clamp<std::int64_t>(taps, 0, window.taps[axis]);
    };
    return {taps_before(low), taps_before(high)};
  }
  Span inside(int axis, std::int64_t at) const { return taps_between(axis, at, 0, input[axis]); }
  Span inside_padding(int axis, std::int64_t at) const {
    return taps_between(axis, at, -window.pad_begin[axis], input[axis] + window.pad_end[axis]);
  }

  /// Calls `f(tap, input pixel)` for the taps inside the input.
  template <class F>
  void for_each_tap(const Position& position, const F& f) const {
    const Span depth = inside(0, position.at[0]);
    const Span height = inside(1, position.at[1]);
    const Span width = inside(2, position.at[2]);
    for (std::int64_t d = depth.first; d < depth.last; ++d) {
      for (std::int64_t h = height.first; h < height.last; ++h) {
        const std::int64_t tap = (d * window.taps[1] + h) * window.taps[2];
        const std::int64_t pixel = source(position, {d, h, 0});
        for (std::int64_t w = width.first; w < width.last; ++w) {
          f(tap + w, pixel + w * window.dilation[2]);
        }
      }
    }
  }

  /// What a mean divides by; at least 1, so that the mean of nothing is 0.
  std::int64_t divisor(PoolCall::Kind kind, const Position& position) const {
    std::int64_t count = 1;
    for (int axis = 0; axis < 3; ++axis) {
      const std::int64_t at = position.at[axis];
      count *= (kind == PoolCall::Kind::mean ? inside(axis, at) : inside_padding(axis, at)).size();
    }
    return std::max<std::int64_t>(count, 1);
  }
};

}  // namespace tenon::detail::kernels
