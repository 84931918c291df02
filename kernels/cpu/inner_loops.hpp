#pragma once

/// The boundary between the drivers, compiled once, and the innermost loops, compiled for each
/// instruction set. Only plain data crosses it: an inline function used on both sides would leave
/// the linker free to keep the copy that this processor cannot run.

#include <cstdint>

#include "engine/zeroed_rows.hpp"
#include "portable/block_loop.hpp"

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

/// The micro-kernel keeps a pointer to each row of its tile in a general register.
inline constexpr std::int64_t most_tile_rows = 8;

/// A single row is multiplied by this many panels at once. One panel has too few sums to hide the
/// latency of an addition, and one stream of weights does not fill the memory's bandwidth.
inline constexpr std::int64_t panels_per_row = 4;

/// An indirection buffer holds a pointer to each input row, so that a convolution runs as a matrix
/// product without copying patches. This is its size. If the rows are evenly spaced, the pointers
/// of one tile are enough.
struct IndirectionShape {
  std::int64_t rows;
  /// The distance between rows, if the buffer lists only those of the first tile.
  std::int64_t stride = 0;
};

/// One call of the micro-kernel: some rows of the left matrix times a slice of one panel of the
/// right. A row is made of segments that lie anywhere: for a convolution, one for each tap.
template <class T>
struct ProductBlock {
  /// Segment `s` of row `r` starts at `starts[s * indirection.rows + r] + skip * step`.
  const T* const* starts;
  /// Between the elements of a segment.
  std::int64_t step;
  std::int64_t skip = 0;
  std::int64_t segments = 0;
  std::int64_t segment_length = 0;
  std::int64_t rows;
  IndirectionShape indirection{rows};
  std::int64_t columns;
  /// [segments, segment_length, columns rounded up to whole vectors]
  const T* panel;
  /// Unless it is 0, the block is one row times `panels_per_row` whole panels, this far apart.
  std::int64_t panel_stride = 0;
  /// Whether to add the sums to what `y` holds, instead of to the bias.
  bool resumes = false;
  /// Whether the output and the residual are likely to be beyond the L2 cache.
  bool is_cold = false;
  Upcoming upcoming;
  Output<T> output;
  /// The next slice of the same rows and panel, or null. A tile takes every slice of this chain
  /// before the next tile starts. Only the first slice's `upcoming` is used.
  const ProductBlock* next = nullptr;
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
template <class T, class Total = T>
struct ReduceBlock {
  /// `add`, `mul`, `min` or `max`.
  Primitive combine;
  const T* x;
  Total* y;
  std::int64_t outer;
  std::int64_t n;
  std::int64_t inner;
  std::int64_t columns;
  Total divisor;
};

/// What it takes to join the softmaxes of several parts of a row.
struct SoftmaxSummary {
  float peak;
  /// The sum of `exp(score - peak)`, or 0 if every score is -infinity.
  float total;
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
  ZeroedRows zeroed;
  /// One for each row, or null.
  SoftmaxSummary* summaries = nullptr;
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

// Winograd's method transforms a tile of 6 by 6 pixels into as many *points*, multiplies each by
// the filters' own, and transforms the products into 4 by 4 outputs.
inline constexpr int tile_points = 36;
/// The tiles that share one transform of the filters, where that is not stored.
inline constexpr int tile_group = 4;
inline constexpr std::int64_t channel_block = 16;

/// By how much the scale of a tile's rounding error may exceed the lower bound on an output's own
/// terms (see `winograd/guard.hpp`). That bound is usually far below them.
inline constexpr float most_leverage = 1024;
/// By how much a tile's energy may exceed that of one of its cores. In an even tile it is 9 times.
inline constexpr float most_unevenness = 128;

/// From 6 by 6 pixels to their points, and to what the guard needs to know of them.
struct TileInput {
  const float* pixels[tile_points]{};
  std::int64_t channels;
  float* points = nullptr;
  std::int64_t point_stride;
  /// Between blocks of channels, the last of which may be written to its end.
  std::int64_t block_stride;
  /// How much each channel's squares count in the tile's energy. Padded to whole blocks.
  const float* channel_gains;
  /// Is added to the tile's energy, so that a tile fails the guard if underflow could matter.
  float least_energy;
  /// Gets the least norm of a core in each channel. Padded likewise.
  float* least_cores = nullptr;
  /// Whether the tile has outputs that cover its lower cores, and its right ones.
  bool has_lower_half = true;
  bool has_right_half = true;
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
  /// Returns what the bound on each output's own terms must reach. NaN if none would do.
  float (*input)(const TileInput&);
  /// Whether all of each row of `bounds[rows, width]` reaches that row's threshold.
  bool (*all_reach)(const float* bounds, std::int64_t rows, std::int64_t width,
                    const float* thresholds);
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
  /// Sums floats in double precision.
  void (*sum_widely)(const ReduceBlock<float, double>&);
  BlockLoop activations[4];
  ByteConversions bytes;
  void (*softmax)(const SoftmaxBlock&);
  void (*normalise)(const NormaliseBlock&);
  WinogradLoops winograd;
  /// Optional: for sides of 3 and 5, and strides of 1 and 2.
  void (*stencils[2][2])(const StencilRow&);
  void (*depthwise)(const WindowRun&);
  /// Has only a product in f32, whose panels are one element wide.
  const InnerLoops* one_filter;
};

extern const InnerLoops baseline_loops;
extern const InnerLoops avx2_loops;
extern const InnerLoops avx512_loops;

}  // namespace tenon::detail::kernels::simd
