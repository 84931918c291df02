#include "simd/rows.hpp"

namespace tenon::detail::kernels::simd {

WindowRows::WindowRows(const ConvCall& call)
    : sliding_(call.window, call.x.shape, call.y.shape),
      pixel_stride_(call.x.shape.back()),
      group_channels_(pixel_stride_ / call.groups) {
  const Window::Triple& taps = call.window.taps;
  const bool merges = call.groups == 1 && call.window.dilation[2] == 1 && group_channels_ < 16;
  merged_taps_ = merges ? taps[2] : 1;
  zeros_.resize(merged_taps_ * group_channels_);
  for (std::int64_t tap = 0; tap < sliding_.taps(); tap += merged_taps_) {
    const Window::Triple at{tap / taps[2] / taps[1], tap / taps[2] % taps[1], tap % taps[2]};
    offsets_.push_back((sliding_.source({}, at) - sliding_.source({})) * pixel_stride_);
  }
}

std::int64_t WindowRows::interior_run(const Sliding::Position& position) const {
  const auto room = [&](int axis) {
    const std::int64_t at = position.at[axis];
    if (sliding_.source(axis, at) < 0) return std::int64_t{0};
    return sliding_.input[axis] - sliding_.source(axis, at, sliding_.window.taps[axis] - 1);
  };
  if (room(0) <= 0 || room(1) <= 0 || room(2) <= 0) return 0;
  return std::min(ceil_div(room(2), sliding_.window.stride[2]),
                  sliding_.output[2] - position.at[2]);
}

void WindowRows::locate(const float* x, std::int64_t group, std::int64_t first, std::int64_t count,
                        const float** starts, float* patches) const {
  x += group * group_channels_;
  const std::int64_t step = sliding_.window.stride[2] * pixel_stride_;
  Sliding::Position position = sliding_.position(first);
  for (std::int64_t row = 0; row < count; sliding_.advance(position)) {
    const std::int64_t run = std::min(interior_run(position), count - row);
    if (run == 0) {
      locate_border(x, position, starts + row, count, patches + patch_size(row));
      ++row;
      continue;
    }
    const float* corner = x + sliding_.source(position) * pixel_stride_;
    for (std::int64_t s = 0; s < segments(); ++s) {
      const float* start = corner + offsets_[s];
      for (std::int64_t i = 0; i < run; ++i) starts[s * count + row + i] = start + i * step;
    }
    row += run;
    position.at[2] += run - 1;
  }
}

void WindowRows::locate_border(const float* x, const Sliding::Position& position,
                               const float** starts, std::int64_t stride, float* patch) const {
  for (std::int64_t s = 0; s < segments(); ++s) starts[s * stride] = zeros_.data();
  if (merged_taps_ == 1) {
    return sliding_.for_each_tap(position, [&](std::int64_t tap, std::int64_t pixel) {
      starts[tap * stride] = x + pixel * pixel_stride_;
    });
  }
  const Sliding::Span depth = sliding_.inside(0, position.at[0]);
  const Sliding::Span height = sliding_.inside(1, position.at[1]);
  const Sliding::Span width = sliding_.inside(2, position.at[2]);
  const bool is_cut = width.size() < merged_taps_;
  if (is_cut) std::fill_n(patch, patch_size(1), 0.0F);
  for (std::int64_t d = depth.first; d < depth.last && width.size() > 0; ++d) {
    for (std::int64_t h = height.first; h < height.last; ++h) {
      const std::int64_t s = d * sliding_.window.taps[1] + h;
      const float* inside = x + sliding_.source(position, {d, h, width.first}) * pixel_stride_;
      float* own = patch + s * segment_length();
      if (is_cut)
        std::copy_n(inside, width.size() * pixel_stride_, own + width.first * pixel_stride_);
      starts[s * stride] = is_cut ? own : inside;
    }
  }
}

}  // namespace tenon::detail::kernels::simd
