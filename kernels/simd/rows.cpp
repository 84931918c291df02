#include "simd/rows.hpp"

namespace tenon::detail::kernels::simd {

WindowRows::WindowRows(const ConvCall& call)
    : sliding_(call.window, call.x.shape, call.y.shape),
      pixel_stride_(call.x.shape.back()),
      group_channels_(call.weights.shape.back()) {
  const Window::Triple& taps = call.window.taps;
  const bool merges = call.groups == 1 && call.window.dilation[2] == 1 && group_channels_ < 16;
  merged_taps_ = merges ? taps[2] : 1;
  zeros_.resize(merged_taps_ * group_channels_);
  for (std::int64_t tap = 0; tap < sliding_.taps(); tap += merged_taps_) {
    const Window::Triple at{tap / taps[2] / taps[1], tap / taps[2] % taps[1], tap % taps[2]};
    offsets_.push_back((sliding_.source({}, at) - sliding_.source({})) * pixel_stride_);
  }
}

bool WindowRows::is_interior(const Sliding::Position& position) const {
  for (int axis = 2; axis >= 0; --axis) {
    const std::int64_t at = position.at[axis];
    if (sliding_.source(axis, at) < 0 ||
        sliding_.source(axis, at, sliding_.window.taps[axis] - 1) >= sliding_.input[axis]) {
      return false;
    }
  }
  return true;
}

void WindowRows::locate(const float* x, std::int64_t group, std::int64_t first, std::int64_t count,
                        const float** starts, float* patches) const {
  x += group * group_channels_;
  Sliding::Position position = sliding_.position(first);
  for (std::int64_t row = 0; row < count; ++row, starts += segments()) {
    if (is_interior(position)) {
      const float* corner = x + sliding_.source(position) * pixel_stride_;
      std::ranges::transform(offsets_, starts,
                             [&](std::int64_t offset) { return corner + offset; });
    } else {
      locate_border(x, position, starts, patches + row * patch_size());
    }
    sliding_.advance(position);
  }
}

void WindowRows::locate_border(const float* x, const Sliding::Position& position,
                               const float** starts, float* patch) const {
  if (merged_taps_ == 1) {
    std::fill_n(starts, segments(), zeros_.data());
    sliding_.for_each_tap(position, [&](std::int64_t tap, std::int64_t pixel) {
      starts[tap] = x + pixel * pixel_stride_;
    });
    return;
  }
  std::fill_n(patch, patch_size(), 0.0F);
  sliding_.for_each_tap(position, [&](std::int64_t tap, std::int64_t pixel) {
    std::copy_n(x + pixel * pixel_stride_, pixel_stride_, patch + tap * pixel_stride_);
  });
  for (std::int64_t s = 0; s < segments(); ++s) starts[s] = patch + s * segment_length();
}

}  // namespace tenon::detail::kernels::simd
