/// The drivers of integer products and of dynamic quantisation.
///
/// A convolution runs as a matrix product with a row for each output pixel. Its input is first
/// padded with the zero point, so every row reads the same runs from its own start.

#include <cstring>

#include "cpu/host_kernels.hpp"
#include "cpu/low_precision/integer_epilogue.hpp"
#include "cpu/low_precision/integer_sets.hpp"
#include "portable/integer_matrix.hpp"
#include "portable/sliding.hpp"

namespace tenon::detail {
namespace kernels::simd {

TENON_BY_SET(IntegerLoops, integer_loops);

namespace {

/// The input as the inner loops read it. That is a copy, unless it is in their form already.
class PaddedInput {
 public:
  PaddedInput(const IntegerProductCall& call, Activations form, const Workers& workers,
              Scratch& scratch)
      : sliding_(call.window, call.x.shape, call.y.shape),
        x_(call.x.address),
        zero_point_(call.zero_point.address),
        channels_(call.x.shape.back()),
        form_(form),
        flip_((call.x.dtype == DType::i8) != (form == Activations::signed_bytes) ? 128 : 0),
        element_bytes_(form == Activations::shorts ? 2 : 1),
        team_(workers.for_cost(call.x.size() / 4)) {
    const Window& window = call.window;
    for (int axis = 0; axis < 3; ++axis) {
      const std::int64_t last =
          sliding_.source(axis, sliding_.output[axis] - 1, window.taps[axis] - 1);
      sides_[axis] = window.pad_begin[axis] + std::max(sliding_.input[axis], last + 1);
    }
    const IntegerLayout& layout = call.layout;
    const bool is_depthwise = layout.kind == IntegerLayout::Kind::depthwise;
    const bool reads_beyond =
        is_depthwise ? channels_ % IntegerLayout::panel_width != 0 : layout.run_length % 4 != 0;
    if (reads_beyond || flip_ != 0 || form == Activations::shorts || sides_ != sliding_.input) {
      const Ints shape{sliding_.images, sides_[0], sides_[1], sides_[2], channels_, element_bytes_};
      copy_ = scratch.allocate(checked_add(product(shape), alignment));
    }
    const auto [depth, height, width] = window.taps;
    for (std::int64_t tap = 0; tap < sliding_.taps(); tap += sliding_.taps() / layout.runs) {
      runs_.push_back(offset_of(0, tap / (height * width) * window.dilation[0],
                                tap / width % height * window.dilation[1],
                                tap % width * window.dilation[2]));
    }
  }

  const std::int64_t* runs() const { return runs_.data(); }

  std::int32_t zero_point(const Frame& frame) const {
    const int bits = *frame.at<const std::uint8_t>(zero_point_) ^ flip_;
    return form_ == Activations::signed_bytes ? (bits ^ 128) - 128 : bits;
  }

  void fill(const Frame& frame) const {
    if (!copy_) return;
    if (form_ == Activations::shorts) return fill(frame, frame.at<std::uint16_t>(*copy_));
    fill(frame, frame.at<std::uint8_t>(*copy_));
  }

  /// For so many output pixels from `first`.
  void find_starts(const Frame& frame, std::int64_t first, std::int64_t count,
                   const std::byte** starts) const {
    const std::byte* data = frame.at(copy_ ? *copy_ : x_);
    const Window::Triple& stride = sliding_.window.stride;
    const std::int64_t step = offset_of(0, 0, 0, stride[2]);
    for (std::int64_t done = 0; done < count;) {
      const auto [image, at] = sliding_.position(first + done);
      const std::byte* start =
          data + offset_of(image, at[0] * stride[0], at[1] * stride[1], at[2] * stride[2]);
      const std::int64_t length = std::min(count - done, sliding_.output[2] - at[2]);
      for (std::int64_t i = 0; i < length; ++i) starts[done++] = start + i * step;
    }
    std::fill(starts + count, starts + round_up(count, IntegerBlock::row_unit), starts[count - 1]);
  }

 private:
  std::int64_t offset_of(std::int64_t image, std::int64_t d, std::int64_t h, std::int64_t w) const {
    return (((image * sides_[0] + d) * sides_[1] + h) * sides_[2] + w) * channels_ * element_bytes_;
  }

  template <class T>
  void convert_run(const std::uint8_t* from, std::int64_t count, T* to) const {
    const std::uint8_t flip = flip_;
    if (sizeof(T) == 1 && flip == 0) return void(std::memcpy(to, from, count));
    for (std::int64_t i = 0; i < count; ++i) to[i] = static_cast<std::uint8_t>(from[i] ^ flip);
  }

  template <class T>
  void fill(const Frame& frame, T* copy) const {
    const auto* x = frame.at<const std::uint8_t>(x_);
    const Window::Triple& input = sliding_.input;
    const std::int64_t own = input[2] * channels_;
    const std::int64_t lines = sliding_.images * sides_[0] * sides_[1];
    if (sides_ == input) {
      constexpr std::int64_t piece = 4096;
      return team_.parallel_ranges(
          ceil_div(lines * own, piece), piece / 4, [&](auto first, auto last, int) {
            convert_run(x + first * piece, std::min(lines * own, last * piece) - first * piece,
                        copy + first * piece);
          });
    }
    const auto padding = static_cast<T>(zero_point(frame));
    const Window::Triple& before = sliding_.window.pad_begin;
    const std::int64_t length = sides_[2] * channels_;
    team_.parallel_ranges(lines, length / 4 + 1, [&](auto first, auto last, int) {
      for (std::int64_t line = first; line < last; ++line) {
        const std::int64_t image = line / sides_[1] / sides_[0];
        const std::int64_t d = line / sides_[1] % sides_[0] - before[0];
        const std::int64_t h = line % sides_[1] - before[1];
        T* to = copy + line * length;
        if (d >= 0 && d < input[0] && h >= 0 && h < input[1] && own > 0) {
          to = std::fill_n(to, before[2] * channels_, padding);
          convert_run(x + ((image * input[0] + d) * input[1] + h) * own, own, to);
          to += own;
        }
        std::fill(to, copy + (line + 1) * length, padding);
      }
    });
  }

  Sliding sliding_;
  Address x_;
  Address zero_point_;
  std::int64_t channels_;
  Activations form_;
  /// Flipping the top bit turns signed bytes into unsigned ones, or back.
  std::uint8_t flip_;
  std::int64_t element_bytes_;
  Workers team_;
  Window::Triple sides_{};
  std::optional<Address> copy_;
  RecycledVector<std::int64_t> runs_;
};

/// A task is a block of rows times a group of columns.
class IntegerKernel {
 public:
  IntegerKernel(const IntegerProductCall& call, const Target& target, Scratch& scratch)
      : layout_(call.layout),
        loops_(integer_loops.of(target)),
        weights_(call.weights.address),
        rows_(call.y.size() / layout_.columns),
        team_(target.workers.for_cost(checked_multiply(rows_ + 8, layout_.bytes / 128))),
        input_(call, form(), team_, scratch),
        epilogue_(call) {
    choose_blocks();
    epilogue_.prepare_rest(height_ * width_, target.loops, team_, scratch);
    if (form() == Activations::shorts)
      rooms_ = {scratch, team_, 2 * loops_.widened_panels * layout_.panel_bytes};
  }

  void run(const Frame& frame) const {
    input_.fill(frame);
    const std::int64_t blocks = ceil_div(rows_, height_);
    team_.parallel_for(blocks * ceil_div(layout_.columns, width_), [&](auto task, int worker) {
      const std::int64_t top = task % blocks * height_;
      const std::int64_t left = task / blocks * width_;
      const IntegerEpilogue::Block block{top, std::min(height_, rows_ - top), left,
                                         std::min(width_, layout_.columns - left), worker};
      const std::byte* starts[IntegerBlock::most_rows];
      input_.find_starts(frame, top, block.rows, starts);
      loops_.multiply({layout_, frame.at(weights_), starts, input_.runs(), block.rows, left,
                       block.columns, input_.zero_point(frame), rooms_.at(frame, worker),
                       epilogue_.output(frame, block)});
      epilogue_.run_rest(frame, block);
    });
  }

 private:
  Activations form() const { return loops_.activations[static_cast<int>(layout_.kind)]; }

  void choose_blocks() {
    const std::int64_t columns = layout_.columns;
    // A block for the interpreter must stay in cache.
    std::int64_t groups = epilogue_.has_rest() ? ceil_div(columns, 384) : 1;
    std::int64_t blocks = ceil_div(rows_, IntegerBlock::most_rows);
    // Workers divide the larger operand, so that each fetches only its own part of that.
    const std::int64_t wanted = team_.count() == 1 ? 1 : std::int64_t{4} * team_.count();
    if (columns > rows_) groups = std::max(groups, ceil_div(wanted, blocks));
    width_ = round_up(ceil_div(columns, groups), IntegerBlock::column_unit);
    blocks = std::max(blocks, wanted / 2 / ceil_div(columns, width_));
    if (columns <= rows_) blocks = round_up(blocks, team_.count());
    height_ = round_up(ceil_div(rows_, blocks), IntegerBlock::row_unit);
  }

  IntegerLayout layout_;
  const IntegerLoops& loops_;
  Address weights_;
  std::int64_t rows_;
  Workers team_;
  PaddedInput input_;
  IntegerEpilogue epilogue_;
  std::int64_t height_ = 0;
  std::int64_t width_ = 0;
  PerWorker<std::byte> rooms_;
};

[[gnu::cold]] Step prepare_integers(const IntegerProductCall& call, const Target& target,
                                    Scratch& scratch) {
  return std::shared_ptr<const IntegerKernel>(make_recycled<IntegerKernel>(call, target, scratch));
}

[[gnu::cold]] Step prepare_quantiser(const DynamicQuantiseCall& call, const Target& target,
                                     Scratch& scratch) {
  const std::int64_t size = call.x.size();
  const Workers team = target.workers.for_cost(size / 2);
  const std::int64_t part = round_up(ceil_div(size, team.count()), alignment);
  return [=, &loops = integer_loops.of(target),
          found = PerWorker<Extremes>(scratch, team, 1)](const Frame& frame) {
    const auto* x = frame.at<const float>(call.x.address);
    const std::int64_t parts = ceil_div(size, part);
    team.parallel_for(parts, [&](std::int64_t i, int /*worker*/) {
      auto& [least, greatest] = *found.at(frame, static_cast<int>(i));
      loops.find_extremes(x + i * part, std::min(part, size - i * part), least, greatest);
    });
    Extremes all;
    for (int i = 0; i < parts; ++i) all.include(*found.at(frame, i));
    choose_quantisation(call, frame, all);
    team.parallel_for(parts, [&](std::int64_t i, int /*worker*/) {
      loops.quantise(x + i * part, std::min(part, size - i * part), *frame.at<float>(call.scale),
                     *frame.at<std::uint8_t>(call.zero_point), frame.at(call.y.address) + i * part);
    });
  };
}

}  // namespace
}  // namespace kernels::simd

constinit const HostKernels<IntegerProductCall> IntegerProductCall::host_kernels{
    kernels::portable::prepare, kernels::simd::prepare_integers};
constinit const HostKernels<DynamicQuantiseCall> DynamicQuantiseCall::host_kernels{
    kernels::portable::prepare, kernels::simd::prepare_quantiser};

}  // namespace tenon::detail
