#pragma once

/// Decides where Winograd's method is safe.
///
/// The method mixes all 6 by 6 pixels of a tile into each of its 4 by 4 outputs, and relies on
/// those outside an output's window to cancel. So an output's rounding error goes with the whole
/// tile, whereas the definition's goes with the terms of its own window. Left at that, a window of
/// zeros would give noise, and one huge pixel or NaN would spoil its neighbours.
///
/// The guard compares the two for each tile and filter, and a tile that fails is computed by the
/// definition. With `x[c]` for the tile's pixels in channel `c`, and `w[c]` for the filter's taps:
///
///   error     goes with  sqrt(sum over c of max|w[c]|^2 * sum of x[c]^2)
///   own terms are above  sum over c of min|w[c]| * least_core[c]
///
/// A tile has four *cores* of 2 by 2 pixels, and every window covers one of them whole.
/// `least_core[c]` is the smallest of their norms.
///
///   . . . . . .
///   . a a b b .
///   . a a b b .
///   . c c d d .
///   . c c d d .
///   . . . . . .
///
/// The second line is a matrix product, like that of each of the 36 points. The first is bounded by
/// a factor for the filter times one for the tile, so it needs no product.

#include "cpu/packing.hpp"

namespace tenon::detail::kernels::simd {

/// Makes the guard's tables from packed filters. They hold the least energy, in a block of its own.
/// Then come the channels' gains, and the panels of `min|w[c]|`, each divided by its filter's
/// factor.
struct GuardTables {
  const Packing& panels;
  /// A panel has all nine taps of this many channels before those of the next.
  std::int64_t channel_run;
  std::int64_t channels = panels.depth / 9;
  /// The floats before the panels. Each panel first gets a *note* of this size to itself.
  std::int64_t head_size = channel_block + round_up(channels, channel_block);

  std::int64_t size() const { return head_size + panels.size() / 9; }
  std::int64_t notes_size() const { return head_size * panels.panels(); }

  /// Threads may measure different panels at once.
  void measure(const float* taps, std::int64_t panel, float* tables, float* notes) const;
  /// Returns false if the weights rule the method out. Every tile then fails the guard.
  bool finish(const float* notes, float* tables) const;
};

class WinogradGuard {
 public:
  WinogradGuard(const float* tables, std::int64_t channels, const InnerLoops& inner)
      : inner_(inner), channels_(channels), tables_(tables) {}

  // These two are for `TileInput`.
  float least_energy() const { return *tables_; }
  const float* channel_gains() const { return tables_ + channel_block; }

  /// What the transform of some tiles' inputs found.
  struct Tiles {
    std::int64_t count;
    const float* const* least_cores;
    const float* thresholds;
  };
  /// Bounds the own terms of a panel of filters from below, in `bounds[tiles, width]`. Returns
  /// whether all tiles are safe. If not, `is_safe` tells which are.
  bool check(const Tiles& tiles, std::int64_t first_filter, std::int64_t width,
             float* bounds) const;
  bool is_safe(const Tiles& tiles, std::int64_t tile, std::int64_t width,
               const float* bounds) const {
    return inner_.winograd.all_reach(bounds + tile * width, 1, width, tiles.thresholds + tile);
  }

 private:
  const InnerLoops& inner_;
  std::int64_t channels_;
  const float* tables_;
};

}  // namespace tenon::detail::kernels::simd
