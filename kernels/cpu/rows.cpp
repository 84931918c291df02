#include "cpu/rows.hpp"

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
    segments_.push_back(
        {(sliding_.source({}, at) - sliding_.source({})) * pixel_stride_, at[0], at[1]});
  }
  const bool is_line =
      sliding_.pixels() == sliding_.output[2] && sliding_.pixels() == uncut_run({});
  const auto is_inside = [&](int axis) { return sliding_.inside(axis, 0).size() == taps[axis]; };
  if (!is_line || !is_inside(0) || !is_inside(1) || segments() > EvenRows::most_segments) return;
  even_ = {call.window.stride[2] * pixel_stride_, segment_length(), {}};
  const std::int64_t corner = sliding_.source({}) * pixel_stride_;
  for (const Segment& segment : segments_) even_->offsets.push_back(corner + segment.offset);
}

std::int64_t WindowRows::uncut_run(const Sliding::Position& position) const {
  const std::int64_t at = position.at[2];
  const std::int64_t room = sliding_.input[2] - sliding_.source(2, at, sliding_.window.taps[2] - 1);
  if (sliding_.source(2, at) < 0 || room <= 0) return 0;
  return std::min(ceil_div(room, sliding_.window.stride[2]), sliding_.output[2] - at);
}

IndirectionShape WindowRows::locate(const float* x, std::int64_t group, std::int64_t first,
                                    std::int64_t count, const float** starts,
                                    float* patches) const {
  x += group * group_channels_;
  if (even_) return even_->locate(x + first * even_->stride, count, starts);
  const std::int64_t step = sliding_.window.stride[2] * pixel_stride_;
  Sliding::Position position = sliding_.position(first);
  for (std::int64_t row = 0; row < count; sliding_.advance(position)) {
    const std::int64_t run = std::min(uncut_run(position), count - row);
    if (run == 0) {
      locate_cut(x, position, starts + row, count, patches + patch_size(row));
      ++row;
      continue;
    }
    const Sliding::Span depth = sliding_.inside(0, position.at[0]);
    const Sliding::Span height = sliding_.inside(1, position.at[1]);
    const std::int64_t corner = sliding_.source(position) * pixel_stride_;
    const float** own = starts + row;
    for (const Segment& segment : segments_) {
      const bool exists = depth.contains(segment.depth) && height.contains(segment.height);
      const float* start = exists ? x + (corner + segment.offset) : zeros_.data();
      const std::int64_t stride = exists ? step : 0;
      for (std::int64_t i = 0; i < run; ++i, start += stride) own[i] = start;
      own += count;
    }
    row += run;
    position.at[2] += run - 1;
  }
  return {count};
}

void WindowRows::locate_cut(const float* x, const Sliding::Position& position, const float** starts,
                            std::int64_t stride, float* patch) const {
  for (std::int64_t s = 0; s < segments(); ++s) starts[s * stride] = zeros_.data();
  if (merged_taps_ == 1) {
    return sliding_.for_each_tap(position, [&](std::int64_t tap, std::int64_t pixel) {
      starts[tap * stride] = x + pixel * pixel_stride_;
    });
  }
  const Sliding::Span depth = sliding_.inside(0, position.at[0]);
  const Sliding::Span height = sliding_.inside(1, position.at[1]);
  const Sliding::Span width = sliding_.inside(2, position.at[2]);
  if (width.size() == 0) return;
  const std::int64_t before = width.first * pixel_stride_;
  const std::int64_t corner = sliding_.source(position) * pixel_stride_;
  const std::int64_t length = segment_length();
  std::fill_n(patch, segments() * length, 0.0F);
  for (const Segment& segment : segments_) {
    if (depth.contains(segment.depth) && height.contains(segment.height)) {
      std::copy_n(x + (corner + segment.offset + before), width.size() * pixel_stride_,
                  patch + before);
      *starts = patch;
    }
    starts += stride;
    patch += length;
  }
}

}  // namespace tenon::detail::kernels::simd
