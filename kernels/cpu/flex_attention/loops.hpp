#pragma once

#include <cstdint>

namespace tenon::detail::kernels::simd {

/// A number for each of some keys and queries. A row belongs to a key, and has a lane for each
/// query, so a softmax over the keys never adds across a vector.
struct LaneTile {
  float* numbers;
  std::int64_t keys;
  /// The lanes of a row, which make whole vectors.
  std::int64_t pitch;
};

/// These are not among the `InnerLoops`, so that only programs that use them link them. A second
/// tile has the sizes of the first, and `peaks`, `totals`, `factors` and `means` are single rows.
struct FlexLoops {
  /// Gives all lanes of each row that key's number.
  void (*spread)(const LaneTile& tile, const float* by_key);
  /// Makes the scores -infinity where `seen` is 0, unless it is null, and raises the peaks to them.
  void (*find_peaks)(const LaneTile& scores, const float* seen, float* peaks);
  /// Turns scores into `exp(score - peak)`, and adds those to the totals.
  void (*exponentiate)(const LaneTile& scores, const float* peaks, float* totals);
  /// Multiplies `slopes` by `gradient`, and adds the results to the totals. A gradient of 0 gives 0
  /// whatever the slope, which need not be finite where a key is hidden.
  void (*chain)(const LaneTile& slopes, const float* gradient, float* totals);
  /// Adds `powers * gradient` to the totals.
  void (*add_products)(const LaneTile& powers, const float* gradient, float* totals);
  /// Scales the powers into weights, and turns the weights' gradient into that of the scores, which
  /// is `weight * (gradient - mean)`.
  void (*softmax_gradient)(const LaneTile& powers, float* gradient, const float* factors,
                           const float* means);
};

namespace baseline {
extern const FlexLoops flex_loops;
}
namespace avx2 {
extern const FlexLoops flex_loops;
}
namespace avx512 {
extern const FlexLoops flex_loops;
}

}  // namespace tenon::detail::kernels::simd
