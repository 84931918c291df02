#pragma once

#include <utility>

#include <tenon/core/limits.hpp>
#include <tenon/graph/value.hpp>
#include <tenon/ops/window.hpp>

#include "op/lowering.hpp"

namespace tenon::detail {

inline int channel_axis(ops::Channels channels) {
  return channels == ops::Channels::first ? 1 : -1;
}
inline int spatial_axis(ops::Channels channels, int i) {
  return i + (channels == ops::Channels::first ? 2 : 1);
}
inline Shape spatial_sizes(ops::Channels channels, const Shape& x) {
  return x.slice(spatial_axis(channels, 0), spatial_axis(channels, x.rank() - 2));
}

/// The geometry that convolution and pooling share.
class SlidingWindow {
 public:
  /// For tensors of `rank`. `taps` is the window's size, as far as it is known.
  template <class D>
  SlidingWindow(const D& op, int rank, Shape taps)
      : rank_(rank),
        taps_(std::move(taps)),
        strides_(op.strides),
        dilations_(op.dilations),
        pads_(op.pads),
        auto_pad_(op.auto_pad),
        channels_(op.channels) {
    if constexpr (requires { op.ceil_mode; }) ceil_mode_ = op.ceil_mode;
    complete();
  }

  /// Puts `x`'s spatial axes as the window leaves them, and `channels` in place of its own.
  Shape output(const Shape& x, const Dim& channels) const;
  /// The input, as far as `y` tells it.
  Shape input(const Shape& y) const;
  /// Before each spatial axis and then after each, whether given or automatic.
  Ints pads(const Ints& x) const;
  /// For each spatial axis, how many positions of the padded input follow the last window.
  Ints beyond_reach(const Ints& x) const;
  Window for_engine(const Ints& x) const;
  /// That of `op`, which has this window, if it takes every step along the axis.
  template <class D>
  std::optional<Reach> reach_of(D op, const Shape& x, int axis, std::optional<double> fill) const {
    const int i = axis - spatial_axis(0);
    const int axes = rank_ - 2;
    if (i < 0 || i >= axes || strides_[i] != 1) return std::nullopt;
    Shape some = x;
    some[axis] = span(i);
    op.pads = pads(some.sizes());
    op.auto_pad = ops::AutoPad::none;
    op.dilations = dilations_;
    Reach reach{taps_[i].size(), dilations_[i], std::exchange(op.pads[i], 0),
                std::exchange(op.pads[axes + i], 0), fill};
    reach.unpadded = [op, i](std::int64_t dilation) mutable -> Op {
      op.dilations[i] = dilation;
      return op;
    };
    return reach;
  }
  /// [windows, taps]: the pixel of an image that each tap reads. Padding is the one after the last.
  Tensor tap_pixels(const Ints& x, const Limits& limits) const;
  /// The same with a window's first pixel, if it has any, in place of its padding.
  Tensor covered_pixels(const Ints& x, const Limits& limits) const;

 private:
  void complete();
  int spatial_axis(int i) const { return detail::spatial_axis(channels_, i); }
  std::int64_t span(int i) const;
  bool keeps_size(int i) const;
  std::pair<std::int64_t, std::int64_t> padding(int i, std::int64_t size) const;
  Size output_size(int i, const Size& size) const;
  /// From the start of the first window to the end of the last.
  std::int64_t reach(int i, std::int64_t size) const;

  int rank_;
  Shape taps_;
  Ints strides_;
  Ints dilations_;
  Ints pads_;
  ops::AutoPad auto_pad_;
  ops::Channels channels_;
  bool ceil_mode_ = false;
};

/// Takes a tensor from the layout `channels` to channels-last.
inline Permutation to_channels_last(ops::Channels channels, int rank) {
  return channels == ops::Channels::first ? Permutation::channels_last(rank) : Permutation();
}

/// Labels or sizes in the order of a tensor's axes.
template <class Axes>
Axes arranged(ops::Channels channels, const Axes& batch, const Axes& channel, const Axes& space) {
  return channels == ops::Channels::first ? batch + channel + space : batch + space + channel;
}

/// The pooling operator `To` with the window of `op`.
template <class To, class From>
To with_window(const From& op) {
  return {op.kernel, op.strides, op.dilations, op.pads, op.auto_pad, op.channels, op.ceil_mode};
}

/// For an operator that keeps images and channels apart.
AxisMap pool_axes(ops::Channels channels, const Ports& ports);

/// The gradient of a bias, from that of the output.
AnyValue sum_per_channel(AnyValue x, ops::Channels channels);

/// The layout that the engines want: channels-last for the output and the first `inputs` inputs.
template <class D>
Relayout channels_last(D op, const Ports& ports, int inputs) {
  const Permutation order = to_channels_last(op.channels, ports.input(0).rank());
  op.channels = ops::Channels::last;
  return {op, std::vector(inputs, order), {order}};
}

/// The named layout that input 0 needs.
Layout image_layout(ops::Channels channels, const Ports& ports);
/// That of the filters for such an image, which may have one already.
Layout filter_layout(ops::Channels channels, const Layout& image, const Layout& given = {});
/// For an operator on an image and filters.
PortLayouts conv_layouts(ops::Channels channels, const Ports& ports);
/// For one on images alone.
PortLayouts pool_layouts(ops::Channels channels, const Ports& ports);

/// A dense operand with its channels last, as [batch, depth, height, width, channels].
Operand with_three_spatial_axes(const Operand& x);
/// Input `i` in that form.
Operand window_input(Lowering& node, int i, ops::Channels channels);
/// Calls `write` with the output in that form.
template <class Write>
void write_window_output(Lowering& node, ops::Channels channels, const Write& write) {
  const Operand& y = node.output(0);
  node.write_staged(transposed(y, to_channels_last(channels, y.shape.size())),
                    node.product_type(y.dtype),
                    [&](const Operand& dense) { write(with_three_spatial_axes(dense)); });
}

}  // namespace tenon::detail
