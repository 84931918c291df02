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

class WinogradGuard {
 public:
  /// For a constant with these filters, each `[3, 3, channels]`. `panels` gives their grouping.
  [[gnu::cold]] WinogradGuard(const Address& weights, const Packing& panels,
                              const InnerLoops& inner, PackingCache& cache);

  /// False if the weights rule the method out.
  bool allows_weights() const { return tables_ != nullptr; }
  // These two are for `TileInput`.
  float least_energy() const { return *reinterpret_cast<const float*>(tables_.get()); }
  const float* channel_gains() const {
    return reinterpret_cast<const float*>(tables_.get()) + channel_block;
  }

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
  /// The least energy, in a block of its own. Then the channels' gains, and then the panels of
  /// `min|w[c]|`, each divided by its filter's factor.
  std::shared_ptr<std::byte> tables_;
};

}  // namespace tenon::detail::kernels::simd
