/// The gradient of a convolution's weights is a product whose depth is the output's pixels: a row
/// for each tap and channel, times the gradient. In a padded input a row has one stride along a
/// line of pixels, so lines are the segments that the micro-kernel reads in place.

#include <bit>
#include <span>
#include <utility>

#include "cpu/simd.hpp"
#include "cpu/slices.hpp"
#include "portable/copy.hpp"
#include "portable/sliding.hpp"
#include "portable/transpose.hpp"

namespace tenon::detail::kernels::simd {
namespace {

/// In floats: the most that the sums of all parts may take.
constexpr std::int64_t partial_sums_size = 1 << 18;

/// The input as the sums read it: with the padding that the windows reach, and in strips of
/// channels. With a strip one cache line wide, a row of the product is read from consecutive lines.
struct Input {
  /// [strips, batch, depth, height, width, channels of a strip]
  Operand x;
  Window window;
};

bool is_depthwise(const ConvWeightsCall& call) {
  return call.y.shape[0] == call.groups && call.y.shape.back() == 1;
}

/// Adds the steps that make a copy, if it takes one.
Input prepare_input(const ConvWeightsCall& call, const Workers& workers, Scratch& scratch,
                    RecycledVector<Step>& steps) {
  constexpr std::int64_t line = alignment / sizeof(float);
  const std::int64_t channels = call.x.shape.back();
  const std::int64_t strip = channels % line == 0 && !is_depthwise(call) ? line : channels;
  const Operand x{call.x.address, DType::f32,
                  Ints{channels / strip} + call.x.shape.slice(0, 4) + Ints{strip},
                  Ints{strip} + call.x.strides};
  const Sliding sliding(call.window, call.x.shape, call.gradient.shape);
  Ints shape = x.shape;
  for (int axis = 0; axis < 3; ++axis) {
    const std::int64_t last =
        sliding.source(axis, sliding.output[axis] - 1, call.window.taps[axis] - 1);
    shape[axis + 2] = call.window.pad_begin[axis] + std::max(sliding.input[axis], last + 1);
  }
  if (shape == x.shape && strip == channels) return {x, call.window};

  Input padded{{scratch.allocate(TensorType{DType::f32, shape}.byte_size()), DType::f32, shape},
               call.window};
  Operand inside = padded.x;
  for (int axis = 2; axis < 5; ++axis) {
    const std::int64_t first = std::exchange(padded.window.pad_begin[axis - 2], 0);
    const std::int64_t last = first + x.shape[axis];
    for (const Operand& border :
         {sliced(inside, axis, 0, first), sliced(inside, axis, last, shape[axis] - last)}) {
      if (border.size() > 0) steps.push_back(prepare_zeros(border, workers));
    }
    inside = sliced(inside, axis, first, last - first);
  }
  steps.push_back(prepare_copy({x, inside}, workers));
  return padded;
}

/// Small weights have too few tiles to share among workers, so the pixels are cut into parts that
/// are summed separately, whatever the number of threads.
class PartialSums {
 public:
  PartialSums(const ConvWeightsCall& call, const Input& input, const Target& target,
              Scratch& scratch)
      : call_(call),
        x_(input.x),
        sliding_(input.window, x_.shape.slice(1, 6), call.gradient.shape),
        filters_(call.y.shape[0]),
        depth_(call.y.size() / filters_),
        packing_{{DType::f32, StridedOffsets({call.groups}, {filters_ / call.groups}),
                  StridedOffsets({sliding_.pixels()}, {filters_}), filters_ / call.groups, 1},
                 target.inner.f32.width,
                 target.inner.panel_vectors},
        step_(call.window.stride[2] * x_.shape.back()),
        multiply_(target.inner.f32.multiply),
        workers_(target.workers.for_cost(checked_multiply(sliding_.pixels(), call.y.size()) / 4)),
        sums_(call.y.address) {
    const std::int64_t width = sliding_.output[2];
    const std::int64_t widest = packing_.first_column(1);
    slices_ = cut_depth(sliding_.pixels() / width, width);
    const auto affordable = static_cast<std::uint64_t>(partial_sums_size / call.y.size());
    parts_ = std::clamp<std::int64_t>(static_cast<std::int64_t>(std::bit_floor(affordable)), 1,
                                      std::min<std::int64_t>(16, std::ssize(slices_)));
    if (parts_ > 1) sums_ = scratch.allocate(parts_ * call.y.size() * size_of(DType::f32));

    constexpr std::int64_t shortest_block = 96;
    constexpr std::int64_t tallest_block = 1152;
    const std::int64_t wanted = workers_.count() == 1 ? 1 : std::int64_t{4} * workers_.count();
    row_blocks_ = std::max(ceil_div(depth_, tallest_block),
                           std::min(ceil_div(wanted, parts_ * call.groups * packing_.panels()),
                                    depth_ / shortest_block));
    starts_ = {scratch, workers_, slices_[0].segments * table_rows};
    panel_ = {scratch, workers_, slices_[0].segments * slices_[0].length * widest};
    const std::int64_t block_size =
        is_depthwise(call) ? call.y.size() : ceil_div(depth_, row_blocks_) * widest;
    block_ = {scratch, workers_, block_size};
    totals_ = {ceil_div(std::ssize(slices_), parts_), block_size, workers_, scratch};
    if (is_depthwise(call)) slice_sums_ = {scratch, workers_, block_size};
    find_offsets();
  }

  /// [1, parts, weights]. One part is the call's output.
  Operand sums() const { return {sums_, DType::f32, {1, parts_, call_.y.size()}}; }

  void operator()(const Frame& frame) const {
    if (is_depthwise(call_)) {
      return workers_.parallel_for(
          parts_, [&](auto part, int worker) { sum_depthwise(frame, part, worker); });
    }
    const std::int64_t panels = packing_.panels();
    const std::int64_t tasks = call_.groups * row_blocks_ * panels;
    workers_.parallel_for(parts_ * tasks, [&](std::int64_t task, int worker) {
      sum_block(frame, task / tasks, task % tasks / panels / row_blocks_,
                task / panels % row_blocks_, task % panels, worker);
    });
  }

 private:
  /// Few enough that their pointers stay in the L1 cache.
  static constexpr std::int64_t table_rows = 64;

  void find_offsets() {
    Ints strides = x_.strides.slice(2, 5);
    for (int axis = 0; axis < 3; ++axis) strides[axis] *= call_.window.dilation[axis];
    const StridedOffsets taps(Ints::from(call_.window.taps), strides);
    const StridedOffsets channels({x_.shape[0], x_.shape.back()}, {x_.strides[0], 1});
    const std::int64_t in_group = call_.y.shape.back();
    for (std::int64_t row = 0; row < call_.groups * depth_; ++row) {
      offsets_.push_back(taps.offset(row % depth_ / in_group) +
                         channels.offset(row / depth_ * in_group + row % in_group));
    }
  }

  std::span<const Slice> slices_of(std::int64_t part) const {
    const std::int64_t count = std::ssize(slices_);
    return {slices_.begin() + part * count / parts_, slices_.begin() + (part + 1) * count / parts_};
  }

  /// Calls `f(line, corner of its first window)` for each line of output pixels in the slice.
  template <class F>
  void for_each_line(const Frame& frame, const Slice& slice, const F& f) const {
    Sliding::Position position = sliding_.position(slice.first_segment * sliding_.output[2]);
    for (std::int64_t line = 0; line < slice.segments; ++line) {
      f(line, frame.at<const float>(x_.address) + sliding_.source(position) * x_.shape.back());
      position.at[2] = sliding_.output[2] - 1;
      sliding_.advance(position);
    }
  }

  /// Whether some rows are the listed ones, a whole number of steps on, and can use their pointers.
  bool is_shifted(std::span<const std::int64_t> listed, std::span<const std::int64_t> rows) const {
    if (listed.size() != rows.size() || (rows[0] - listed[0]) % step_ != 0) return false;
    return std::ranges::equal(
        listed, rows, [&](std::int64_t a, std::int64_t b) { return b - a == rows[0] - listed[0]; });
  }

  /// A block of sums has a column for each filter, and the weights have a row.
  void store(const float* block, std::int64_t rows, std::int64_t columns, float* corner) const {
    constexpr std::int64_t bytes = sizeof(float);
    transpose<bytes>(reinterpret_cast<const std::byte*>(block), columns * bytes,
                     reinterpret_cast<std::byte*>(corner), depth_ * bytes, columns, rows);
  }

  void sum_block(const Frame& frame, std::int64_t part, std::int64_t group, std::int64_t row_block,
                 std::int64_t panel, int worker) const {
    const std::int64_t top = row_block * depth_ / row_blocks_;
    const std::int64_t height = (row_block + 1) * depth_ / row_blocks_ - top;
    const std::int64_t left = packing_.first_column(panel);
    const std::int64_t columns =
        std::min(packing_.first_column(panel + 1), packing_.columns) - left;
    const float** starts = starts_.at(frame, worker);
    float* packed = panel_.at(frame, worker);
    float* block = block_.at(frame, worker);

    const std::span<const Slice> slices = slices_of(part);
    for (const Slice& slice : slices) {
      const std::int64_t pixel = slice.first_segment * sliding_.output[2] + slice.skip;
      packing_.pack_rows(frame.at(call_.gradient.address), group, panel, pixel,
                         slice.segments * slice.length, reinterpret_cast<std::byte*>(packed));
      // The next slice of the gradient, unless most of it belongs to other panels.
      const std::int64_t size = slice.segments * slice.length * filters_;
      const float* next = frame.at<const float>(call_.gradient.address) + pixel * filters_ + size;
      const bool fetches = &slice != &slices.back() && 2 * columns >= filters_;
      const std::int64_t share = fetches ? size / ceil_div(height, table_rows) : 0;
      std::span<const std::int64_t> listed;
      for (std::int64_t row = 0; row < height; row += table_rows, next += share) {
        const std::span offsets(&offsets_[group * depth_ + top + row],
                                std::min(table_rows, height - row));
        if (!is_shifted(listed, offsets)) {
          listed = offsets;
          for_each_line(frame, slice, [&](std::int64_t line, const float* x) {
            std::ranges::transform(offsets, starts + line * std::ssize(offsets),
                                   [x](std::int64_t offset) { return x + offset; });
          });
        }
        multiply_({.starts = starts,
                   .step = step_,
                   .skip = slice.skip + (offsets[0] - listed[0]) / step_,
                   .segments = slice.segments,
                   .segment_length = slice.length,
                   .rows = std::ssize(offsets),
                   .columns = columns,
                   .panel = packed,
                   .resumes = &slice != &slices.front(),
                   .upcoming = {reinterpret_cast<std::uintptr_t>(fetches ? next : packed),
                                share * size_of(DType::f32)},
                   .output = {.y = block + row * columns, .stride = columns}});
      }
      totals_.after(&slice - slices.data() + 1, std::ssize(slices),
                    SumBlock<float>{block, height, columns}, frame, worker);
    }
    const std::int64_t filter = part * filters_ + group * packing_.columns + left;
    store(block, height, columns, frame.at<float>(sums_) + filter * depth_ + top);
  }

  /// A group has only one column, so vectors go across the groups.
  void sum_depthwise(const Frame& frame, std::int64_t part, int worker) const {
    const std::int64_t channels = filters_;
    float* block = block_.at(frame, worker);
    std::fill_n(block, call_.y.size(), 0.0F);
    float* slice_sums = slice_sums_.at(frame, worker);
    const std::span<const Slice> slices = slices_of(part);
    for (const Slice& slice : slices) {
      std::fill_n(slice_sums, call_.y.size(), 0.0F);
      const std::int64_t first = slice.first_segment * sliding_.output[2] + slice.skip;
      const float* gradient = frame.at<const float>(call_.gradient.address) + first * channels;
      for_each_line(frame, slice, [&](std::int64_t /*line*/, const float* corner) {
        for (std::int64_t i = 0; i < slice.length; ++i, gradient += channels) {
          for (std::int64_t tap = 0; tap < depth_; ++tap) {
            const float* x = corner + (slice.skip + i) * step_ + offsets_[tap];
            float* sum = slice_sums + tap * channels;
            for (std::int64_t c = 0; c < channels; ++c) sum[c] += x[c] * gradient[c];
          }
        }
      });
      std::transform(block, block + depth_ * channels, slice_sums, block, std::plus());
      totals_.after(&slice - slices.data() + 1, std::ssize(slices),
                    SumBlock<float>{block, depth_, channels}, frame, worker);
    }
    store(block, depth_, channels, frame.at<float>(sums_) + part * call_.y.size());
  }

  ConvWeightsCall call_;
  Operand x_;
  Sliding sliding_;
  std::int64_t filters_;
  /// The weights of one filter, which are the rows of a group's product.
  std::int64_t depth_;
  /// Of the gradient.
  Packing packing_;
  std::int64_t step_;
  void (*multiply_)(const ProductBlock<float>&);
  Workers workers_;
  Address sums_;
  RecycledVector<Slice> slices_;
  std::int64_t parts_ = 1;
  std::int64_t row_blocks_ = 1;
  /// Of each row of each group from the corner of a window.
  RecycledVector<std::int64_t> offsets_;
  PerWorker<const float*> starts_;
  PerWorker<float> panel_;
  PerWorker<float> block_;
  PerWorker<float> slice_sums_;
  SliceTotals totals_;
};

}  // namespace

Step prepare(const ConvWeightsCall& call, const Target& target, Scratch& scratch) {
  RecycledVector<Step> steps;
  PartialSums partial(call, prepare_input(call, target.workers, scratch, steps), target, scratch);
  const Operand sums = partial.sums();
  steps.emplace_back(std::move(partial));
  if (sums.shape[1] > 1) {
    const Operand y{call.y.address, DType::f32, {1, call.y.size()}};
    steps.push_back(prepare(ReduceCall{ReduceCall::Kind::sum, sums, y}, target, scratch));
  }
  return in_sequence(std::move(steps));
}

}  // namespace tenon::detail::kernels::simd
