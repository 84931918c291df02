#pragma once

/// Kernels that slide a window over channels-last tensors.

#include "cuda/device/reduce.hpp"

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

  /// Calls `f(position, tap)` for each pixel that a tap joins to `from`, in the order of the taps.
  template <class F>
  TENON_FN void each_across(Towards side, const Position& from, const F& f) const {
    Position to{from.image, {}};
    for (std::int64_t d = 0; d < window.taps[0]; ++d) {
      to.at[0] = across(side, 0, from.at[0], d);
      for (std::int64_t h = 0; to.at[0] >= 0 && h < window.taps[1]; ++h) {
        to.at[1] = across(side, 1, from.at[1], h);
        for (std::int64_t w = 0; to.at[1] >= 0 && w < window.taps[2]; ++w) {
          to.at[2] = across(side, 2, from.at[2], w);
          if (to.at[2] >= 0) f(to, (d * window.taps[1] + h) * window.taps[2] + w);
        }
      }
    }
  }

  /// What pooling divides an output by; at least 1, so that the mean of nothing is 0.
  TENON_FN std::int64_t divisor(PoolCall::Kind kind, const Position& position) const {
    if (kind == PoolCall::Kind::max) return 1;
    const bool is_padded = kind == PoolCall::Kind::mean_with_padding;
    std::int64_t product = 1;
    TENON_UNROLL(3)
    for (int axis = 0; axis < 3; ++axis) {
      const std::int64_t end = input.axes[axis].size() + (is_padded ? window.pad_end[axis] : 0);
      std::int64_t source = position.at[axis] * window.stride[axis] - window.pad_begin[axis];
      std::int64_t count = 0;
      for (std::int64_t tap = 0; tap < window.taps[axis]; ++tap, source += window.dilation[axis]) {
        if ((is_padded || source >= 0) && source < end) ++count;
      }
      product *= count;
    }
    return product > 0 ? product : 1;
  }

 private:
  static Extents extents(const std::int64_t* sizes) {
    return {{Divisor(sizes[0]), Divisor(sizes[1]), Divisor(sizes[2])}};
  }
};

struct Pooling {
  static constexpr int max_threads = 256;

  PoolCall::Kind kind;
  Slide slide;
  Divisor channels;
  /// The size of `y`.
  std::int64_t count;
};

template <class T>
struct Pool : Pooling {
  const T* x;
  T* y;

  TENON_FN void operator()(const Block& block) const {
    const auto reduction =
        kind == PoolCall::Kind::max ? ReduceCall::Kind::max : ReduceCall::Kind::sum;
    block.each_index(count, [&](std::int64_t index) {
      std::int64_t pixel = index;
      const T* channel = x + channels.peel(pixel);
      const Position position = slide.output.position(pixel);
      auto total = Accumulation<T>::identity(reduction);
      slide.each_across(Slide::Towards::input, position, [&](const Position& source, std::int64_t) {
        const T value = channel[slide.input.pixel(source) * channels.size()];
        total = Accumulation<T>::combine(reduction, total, value);
      });
      y[index] = Accumulation<T>::divide(total, slide.divisor(kind, position));
    });
  }
};

/// Each input collects from the windows that cover it, so no two threads write one element.
template <class T>
struct Unpool : Pooling {
  const T* x;
  const T* gradient;
  T* y;

  TENON_FN void operator()(const Block& block) const {
    block.each_index(count, [&](std::int64_t index) {
      std::int64_t pixel = index;
      const std::int64_t channel = channels.peel(pixel);
      double total = 0;
      const auto collect = [&](const Position& reader, std::int64_t) {
        if (kind == PoolCall::Kind::max && winner(reader, channel) != index) return;
        total += gradient[slide.output.pixel(reader) * channels.size() + channel] /
                 static_cast<T>(slide.divisor(kind, reader));
      };
      slide.each_across(Slide::Towards::output, slide.input.position(pixel), collect);
      y[index] = static_cast<T>(total);
    });
  }

 private:
  /// Where in `x` a window has its first NaN, or else its first largest tap.
  TENON_FN std::int64_t winner(const Position& reader, std::int64_t channel) const {
    std::int64_t best = -1;
    T largest = 0;
    slide.each_across(Slide::Towards::input, reader, [&](const Position& source, std::int64_t) {
      const std::int64_t index = slide.input.pixel(source) * channels.size() + channel;
      const T value = x[index];
      if (best >= 0 && (std::isnan(largest) || value <= largest)) return;
      best = index;
      largest = value;
    });
    return best;
  }
};

/// A convolution in which each channel has one filter to itself. A thread takes a pack of channels.
struct Depthwise {
  static constexpr int max_threads = 256;
  static constexpr int width = widest_word / sizeof(float);
  using Channels = Pack<float, width>;

  Slide slide;
  /// In a pixel.
  Divisor packs;
  /// The packs in `y`.
  std::int64_t count;
  const Channels* x;
  /// [tap, channel]
  const Channels* weights;
  Channels* y;

  TENON_FN void operator()(const Block& block) const {
    block.each_index(count, [&](std::int64_t index) {
      std::int64_t pixel = index;
      const std::int64_t pack = packs.peel(pixel);
      Channels totals{};
      const auto add = [&](const Position& source, std::int64_t tap) {
        const Channels values = x[slide.input.pixel(source) * packs.size() + pack];
        const Channels factors = weights[tap * packs.size() + pack];
        TENON_UNROLL(width)
        for (int i = 0; i < width; ++i) totals.items[i] += values.items[i] * factors.items[i];
      };
      slide.each_across(Slide::Towards::input, slide.output.position(pixel), add);
      y[index] = totals;
    });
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
