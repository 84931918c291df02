#pragma once

#include "cpu/simd.hpp"

namespace tenon::detail::kernels::simd::winograd {

inline constexpr std::int64_t tile_side = 4;

/// A tile's first output.
struct Corner {
  std::int64_t image;
  std::int64_t top;
  std::int64_t left;
};

/// The sizes of a call, and how it would be run.
struct Geometry {
  Geometry(const ConvCall& call, const InnerLoops& inner)
      : height(call.y.shape[2]),
        width(call.y.shape[3]),
        channels(call.x.shape.back()),
        filters(call.y.shape.back()),
        images(call.y.shape[0] * call.y.shape[1]),
        most_stored(inner.winograd.most_stored) {}

  std::int64_t height;
  std::int64_t width;
  std::int64_t channels;
  std::int64_t filters;
  std::int64_t images;
  std::int64_t most_stored;
  std::int64_t down = ceil_div(height, tile_side);
  std::int64_t across = ceil_div(width, tile_side);
  std::int64_t tiles = images * down * across;
  /// The filters' points are four times the size of their taps. If they are large, or serve few
  /// tiles, it is quicker to compute them as they are needed than to fetch them.
  bool from_taps = channels % channel_block == 0 &&
                   (channels * filters > most_stored || tiles <= 2 * tile_group);

  Corner corner(std::int64_t tile) const {
    const std::int64_t row = tile / across;
    return {row / down, row % down * tile_side, tile % across * tile_side};
  }

  /// Calls `f(i, corner)` for each of `count` tiles.
  template <class F>
  void for_each_tile(std::int64_t first, std::int64_t count, const F& f) const {
    Corner at = corner(first);
    for (std::int64_t i = 0; i < count; ++i) {
      f(i, at);
      at.left += tile_side;
      if (at.left >= width) at = {at.image, at.top + tile_side, 0};
      if (at.top >= height) at = {at.image + 1, 0, 0};
    }
  }

  /// In multiply-adds for each channel and filter.
  double cost() const {
    constexpr double per_transform = 220;
    const auto real = [](std::int64_t count) { return static_cast<double>(count); };
    const double computed =
        from_taps ? 1.5 * real(round_up(tiles, tile_group)) : std::max(real(tiles), 12.0);
    return tile_points * computed +
           per_transform * real(tiles) * (1 / real(filters) + 2 / real(channels));
  }
};

}  // namespace tenon::detail::kernels::simd::winograd
