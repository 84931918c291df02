#pragma once

/// The kernel that unfolds the windows of a channels-last tensor.

#include "cuda/device/indexing.hpp"
#include "engine/calls.hpp"

namespace tenon::detail::kernels::cuda {

/// A pixel of the input or of the output.
struct Position {
  std::int64_t image;
  std::int64_t at[3];
};

/// The depth, height and width of a tensor's images, or of a window.
struct Extents {
  Divisor axes[3];

  TENON_FN Position position(std::int64_t pixel) const {
    const std::int64_t width = axes[2].peel(pixel);
    const std::int64_t height = axes[1].peel(pixel);
    const std::int64_t depth = axes[0].peel(pixel);
    return {pixel, {depth, height, width}};
  }
  TENON_FN std::int64_t pixel(const Position& p) const {
    return ((p.image * axes[0].size() + p.at[0]) * axes[1].size() + p.at[1]) * axes[2].size() +
           p.at[2];
  }
};

struct Slide {
  /// From an output to the inputs that it reads, or from an input to the outputs that read it.
  enum class Towards : std::uint8_t { input, output };

  Extents input;
  Extents output;
  Extents taps;
  Extents stride;
  Window window;

  Slide(const Window& window, const Ints& x, const Ints& y)
      : input(extents(&x[1])),
        output(extents(&y[1])),
        taps(extents(window.taps.data())),
        stride(extents(window.stride.data())),
        window(window) {}

  /// The coordinate that a tap joins to `at`, or -1.
  TENON_FN std::int64_t across(Towards side, int axis, std::int64_t at, std::int64_t tap) const {
    const std::int64_t shift = tap * window.dilation[axis] - window.pad_begin[axis];
    if (side == Towards::input) {
      const std::int64_t source = at * window.stride[axis] + shift;
      return source >= 0 && source < input.axes[axis].size() ? source : -1;
    }
    std::int64_t reader = at - shift;
    if (reader < 0 || stride.axes[axis].peel(reader) != 0) return -1;
    return reader < output.axes[axis].size() ? reader : -1;
  }

 private:
  static Extents extents(const std::int64_t* sizes) {
    return {{Divisor(sizes[0]), Divisor(sizes[1]), Divisor(sizes[2])}};
  }
};

/// Fills `patches[pixel, group, tap, word]` with the channels that each tap joins to each pixel, or
/// zeros. That turns a convolution into a matrix product.
struct Unfold {
  static constexpr int max_threads = 256;

  Slide slide;
  /// The side that `source` is on. The patches' pixels are those of the other.
  Slide::Towards side;
  Divisor groups;
  /// In one group's channels.
  Divisor words;
  int word;
  std::int64_t first_pixel;
  /// The words in `patches`.
  std::int64_t count;
  const std::byte* source;
  std::byte* patches;

  TENON_FN void operator()(const Block& block) const {
    const bool reads_input = side == Slide::Towards::input;
    block.each_index(count, [&](std::int64_t index) {
      std::int64_t rest = index;
      const std::int64_t channel = words.peel(rest);
      const Position tap = slide.taps.position(rest);
      std::int64_t pixel = tap.image;
      const std::int64_t group = groups.peel(pixel);
      Position position = (reads_input ? slide.output : slide.input).position(first_pixel + pixel);
      bool is_inside = true;
      TENON_UNROLL(3)
      for (int axis = 0; axis < 3; ++axis) {
        position.at[axis] = slide.across(side, axis, position.at[axis], tap.at[axis]);
        is_inside = is_inside && position.at[axis] >= 0;
      }
      const std::int64_t joined = (reads_input ? slide.input : slide.output).pixel(position);
      const std::int64_t from = (joined * groups.size() + group) * words.size() + channel;
      visit_word(word, [&]<class Word>(Word zero) {
        reinterpret_cast<Word*>(patches)[index] =
            is_inside ? reinterpret_cast<const Word*>(source)[from] : zero;
      });
    });
  }
};

}  // namespace tenon::detail::kernels::cuda
