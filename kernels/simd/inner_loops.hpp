#pragma once

/// The boundary between the drivers, compiled once, and the innermost loops, compiled for each
/// instruction set. Only plain data crosses it: an inline function used on both sides would leave
/// the linker free to keep the copy that this processor cannot run.

#include <cstdint>

#include "cpu/block_loop.hpp"

namespace tenon::detail::kernels::simd {

/// Where a block of sums goes, and what happens to it in registers on the way:
/// `y = clamp(bias + sum + residual, low, high)`, with NaN passing through.
template <class T>
struct Output {
  T* y;
  /// Between rows, of `y` and of `residual`.
  std::int64_t stride;
  /// One for each column, or null.
  const T* bias = nullptr;
  /// Or null.
  const T* residual = nullptr;
  bool clamps = false;
  T low = 0;
  T high = 0;
};

/// Memory to prefetch, at an even pace. An unmapped address is harmless but slow, even with no
/// bytes.
struct Upcoming {
  std::uintptr_t address;
  std::int64_t bytes;
};

/// Row pointers that the general registers can hold.
inline constexpr std::int64_t most_tile_rows = 8;

/// How many rows a table of starts has. If they are evenly spaced, `most_tile_rows` are enough.
struct Listed {
  std::int64_t rows;
  /// Between rows, if some are left out.
  std::int64_t stride = 0;
};

/// Some rows of the left matrix times a slice of one panel of the right. A row is made of segments
/// that lie anywhere: for a convolution, one for each tap.
template <class T>
struct ProductBlock {
  /// Segment `s` of row `r` starts at `starts[s * listed.rows + r] + skip * step`.
  const T* const* starts;
  /// Between the elements of a segment.
  std::int64_t step;
  std::int64_t skip = 0;
  std::int64_t segments;
  std::int64_t segment_length;
  std::int64_t rows;
  Listed listed{rows};
  std::int64_t columns;
  /// [segments, segment_length, columns rounded up to whole vectors]
  const T* panel;
  /// Whether to go on from the sums in `y` instead of starting from the bias.
  bool resumes = false;
  /// Whether the output and the residual are likely to be beyond the L2 cache.
  bool is_cold = false;
  Upcoming upcoming;
  Output<T> output;
};

/// Offsets, in floats, of what a tap reads for the first pixel and channel.
struct Tap {
  std::int64_t x;
  std::int64_t weight;
};

/// Neighbouring output pixels that have the same taps inside the input.
struct WindowRun {
  const float* x;
  /// Between the windows of neighbouring pixels.
  std::int64_t x_stride;
  const Tap* taps;
  std::int64_t tap_count;
  std::int64_t pixels;
  std::int64_t channels;
  /// For a depthwise convolution: panels one vector wide, each of `filter_size` taps.
  const float* weights;
  std::int64_t filter_size;
  /// For a mean.
  float divisor;
  Output<float> output;
};

/// One row of a depthwise convolution with a square kernel, whose padding is less than its side.
struct StencilRow {
  static constexpr std::int64_t least_pixels = 5;

  /// The first of the input's rows that the kernel covers, and the weights from that row on.
  const float* x;
  const float* weights;
  std::int64_t rows;
  /// Of the input, whose pixels are as far apart as the output's.
  std::int64_t width;
  std::int64_t pad;
  std::int64_t pixels;
  /// In whole vectors.
  std::int64_t channels;
  Output<float> output;
};

/// The gradient of pooling over such pixels, which is added to `y`.
struct UnpoolRun {
  const float* x;
  const float* gradient;
  /// Laid out like `x`.
  float* y;
  std::int64_t x_stride;
  /// At least one.
  const Tap* taps;
  std::int64_t tap_count;
  std::int64_t pixels;
  std::int64_t channels;
  /// For a mean.
  float divisor;
};

/// `y[o, j]` from `x[o, :, j]`, for `outer` values of `o` and `columns` values of `j`.
template <class T>
struct ReduceBlock {
  /// `add`, `mul`, `min` or `max`.
  Primitive combine;
  const T* x;
  T* y;
  std::int64_t outer;
  std::int64_t n;
  std::int64_t inner;
  std::int64_t columns;
  T divisor;
};

/// The softmax of `scale * x + mask` along rows.
struct SoftmaxBlock {
  const float* x;
  float* y;
  std::int64_t rows;
  std::int64_t length;
  std::int64_t stride;
  float scale;
  /// Or null.
  const float* mask;
  std::int64_t mask_stride;
  bool zeroes_nan;
  /// Raises the weights that do not vanish to exp(-70), since subnormal ones would slow a product.
  bool avoids_subnormals = false;
};

/// Some rows of a NormaliseCall.
struct NormaliseBlock {
  const float* x;
  float* y;
  std::int64_t rows;
  std::int64_t length;
  const float* scale;
  const float* bias;
  float epsilon;
  bool centres;
};

// For Winograd's method.
inline constexpr int tile_points = 36;
inline constexpr int tile_group = 4;
inline constexpr std::int64_t channel_block = 16;

/// From 6 by 6 pixels to their points.
struct TileInput {
  const float* pixels[tile_points]{};
  std::int64_t channels;
  float* points = nullptr;
  std::int64_t point_stride;
  /// Between blocks of channels, the last of which may be written to its end.
  std::int64_t block_stride;
};

/// From the points of some filters to at most 4 by 4 pixels.
struct TileOutput {
  const float* points;
  std::int64_t point_stride;
  std::int64_t columns;
  std::int64_t height;
  std::int64_t width;
  std::int64_t row_stride;
  Output<float> output;
};

/// All points of one vector of filters, whose own are computed from their taps on the way.
struct TapProduct {
  /// [groups, blocks, tile_points, tile_group, channel_block]
  const float* inputs;
  /// [blocks, 9, channel_block, vector]
  const float* taps;
  std::int64_t blocks;
  std::int64_t groups;
  /// [groups, tile_points, tile_group, vector]
  float* totals;
};

/// From `taps[9, size]` to `points[tile_points, size]`, where the size is whole vectors.
using FilterTransform = void (*)(const float* taps, std::int64_t size, float* points);

struct WinogradLoops {
  void (*input)(const TileInput&);
  FilterTransform filters;
  /// Readies the inputs of `multiply_taps`, in place.
  void (*arrange)(float* inputs, std::int64_t size);
  void (*multiply_taps)(const TapProduct&);
  void (*output)(const TileOutput&);
  /// Channels times filters, above which `multiply_taps` is quicker than fetching stored points.
  std::int64_t most_stored;
};

/// The loops that both precisions have.
template <class T>
struct RealLoops {
  /// Elements in a vector.
  int width;
  LaneLoops map;
  void (*multiply)(const ProductBlock<T>&);
  void (*reduce)(const ReduceBlock<T>&);
};

struct InnerLoops {
  /// Vectors across the widest panel.
  int panel_vectors;
  RealLoops<float> f32;
  RealLoops<double> f64;
  BlockLoop curves[4];
  void (*softmax)(const SoftmaxBlock&);
  void (*normalise)(const NormaliseBlock&);
  WinogradLoops winograd;
  /// Optional: for sides of 3 and 5, and strides of 1 and 2.
  void (*stencils[2][2])(const StencilRow&);
  void (*depthwise)(const WindowRun&);
  void (*max_pool)(const WindowRun&);
  void (*mean_pool)(const WindowRun&);
  void (*max_unpool)(const UnpoolRun&);
  void (*mean_unpool)(const UnpoolRun&);
};

extern const InnerLoops baseline_loops;
extern const InnerLoops avx2_loops;
extern const InnerLoops avx512_loops;

}  // namespace tenon::detail::kernels::simd
