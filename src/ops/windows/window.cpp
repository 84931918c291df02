#include "ops/windows/window.hpp"

#include <algorithm>

#include <tenon/ops/reduction.hpp>

#include "core/limits.hpp"

namespace tenon::detail {
namespace {

constexpr int engine_axes = 3;

/// `given`'s axes, unblocked and in the order of `channels`.
Layout arranged_layout(ops::Channels channels, const Layout& given) {
  const Layout plain = given.without_blocks();
  const auto place = [&](const Layout::Axis& axis) -> std::size_t {
    if (axis.letter == 'N' || axis.letter == 'O') return 0;
    if (axis.letter == 'C' || axis.letter == 'I') return channels == ops::Channels::first ? 1 : 9;
    return 2 + std::min<std::size_t>(std::string_view("DHW").find(axis.letter), engine_axes);
  };
  std::vector axes(plain.begin(), plain.end());
  std::ranges::sort(axes, {}, [&](const Layout::Axis& axis) {
    return std::pair(place(axis), plain.find(axis.letter));
  });
  return Layout(axes);
}

}  // namespace

Layout image_layout(ops::Channels channels, const Ports& ports) {
  return arranged_layout(channels, ports.input_type(0).layout);
}

Layout filter_layout(ops::Channels channels, const Layout& image, const Layout& given) {
  if (given.defined() || image.rank() <= 2) return arranged_layout(channels, given);
  return arranged_layout(channels,
                         Layout("OI") + Layout("DHW").slice(std::max(5 - image.rank(), 0), 3));
}

PortLayouts conv_layouts(ops::Channels channels, const Ports& ports) {
  const Layout x = image_layout(channels, ports);
  return {{x, filter_layout(channels, x, ports.input_type(1).layout)}, {x}};
}

PortLayouts pool_layouts(ops::Channels channels, const Ports& ports) {
  const Layout x = image_layout(channels, ports);
  return {std::vector(ports.input_count(), x), {x}};
}

void SlidingWindow::complete() {
  const int axes = rank_ - 2;
  require(axes >= 1 && axes <= engine_axes,
          "x must have a batch axis, a channel axis and 1 to 3 spatial axes");
  require(taps_.rank() == axes, "kernel ", taps_, " does not suit ", axes, " spatial axes");
  const auto fill = [&](std::string_view name, Ints& list, int count, int fallback) {
    if (list.empty()) list = Ints::filled(count, fallback);
    require(list.size() == count, name, " must have ", count, " values, got ", list);
    require(std::ranges::max(list) <= 1 << 30, name, " ", list, " are too large");
  };
  fill("strides", strides_, axes, 1);
  fill("dilations", dilations_, axes, 1);
  fill("pads", pads_, 2 * axes, 0);
  require(auto_pad_ == ops::AutoPad::none || std::ranges::max(pads_) == 0,
          "pads cannot be combined with auto_pad");
}

std::int64_t SlidingWindow::span(int i) const {
  require(taps_[i].size() > 0, "the kernel is empty");
  return checked_multiply(taps_[i].size() - 1, dilations_[i]) + 1;
}

bool SlidingWindow::keeps_size(int i) const {
  if (strides_[i] != 1) return false;
  if (auto_pad_ != ops::AutoPad::none) return true;
  return taps_[i].known() && pads_[i] + pads_[rank_ - 2 + i] == span(i) - 1;
}

std::pair<std::int64_t, std::int64_t> SlidingWindow::padding(int i, std::int64_t size) const {
  if (auto_pad_ == ops::AutoPad::none) return {pads_[i], pads_[rank_ - 2 + i]};
  const std::int64_t total = std::max<std::int64_t>(reach(i, size) - size, 0);
  const std::int64_t front = auto_pad_ == ops::AutoPad::same_upper ? total / 2 : total - total / 2;
  return {front, total - front};
}

Size SlidingWindow::output_size(int i, const Size& size) const {
  const std::int64_t stride = strides_[i];
  if (auto_pad_ != ops::AutoPad::none) return (size + stride - 1) / stride;
  const std::int64_t front = pads_[i];
  const Size padded = size + front + pads_[rank_ - 2 + i];
  const Size room = padded + (ceil_mode_ ? stride - 1 : 0);
  require(is_at_least(room, span(i)).value_or(true), "a window of ", span(i),
          " does not fit spatial axis ", i, ", which has size ", padded, " with its padding");
  const Size count = (room - span(i)) / stride + 1;
  // With `ceil_mode`, a last window that would start in the padding is dropped.
  return ceil_mode_ ? max(count - 1, min(count, (size + front + stride - 1) / stride)) : count;
}

std::int64_t SlidingWindow::reach(int i, std::int64_t size) const {
  return (output_size(i, size).value() - 1) * strides_[i] + span(i);
}

Shape SlidingWindow::output(const Shape& x, const Dim& channels) const {
  Shape y = x;
  y[channel_axis(channels_)] = channels;
  for (int i = 0; i < rank_ - 2; ++i) {
    if (keeps_size(i)) continue;
    Dim& dim = y[spatial_axis(i)];
    dim = dim.has_extent() && taps_[i].known() ? Dim(output_size(i, dim.extent())) : Dim();
  }
  return y;
}

Shape SlidingWindow::input(const Shape& y) const {
  Shape x = Shape::of_rank(rank_);
  for (int i = 0; i < rank_ - 2; ++i) {
    const Dim& dim = y[spatial_axis(i)];
    if (keeps_size(i)) {
      x[spatial_axis(i)] = dim;
    } else if (strides_[i] == 1 && !ceil_mode_ && dim.known() && taps_[i].known()) {
      x[spatial_axis(i)] = dim.size() - 1 + span(i) - pads_[i] - pads_[rank_ - 2 + i];
    }
  }
  return x;
}

Ints SlidingWindow::pads(const Ints& x) const {
  Ints pads = pads_;
  for (int i = 0; i < rank_ - 2; ++i) {
    std::tie(pads[i], pads[rank_ - 2 + i]) = padding(i, x[spatial_axis(i)]);
  }
  return pads;
}

Ints SlidingWindow::beyond_reach(const Ints& x) const {
  Ints counts;
  for (int i = 0; i < rank_ - 2; ++i) {
    const std::int64_t size = x[spatial_axis(i)];
    const auto [front, back] = padding(i, size);
    counts.push_back(front + size + back - reach(i, size));
  }
  return counts;
}

Window SlidingWindow::for_engine(const Ints& x) const {
  Window window;
  for (int i = 0, slot = engine_axes - (rank_ - 2); slot < engine_axes; ++i, ++slot) {
    window.taps[slot] = taps_[i].size();
    window.stride[slot] = strides_[i];
    window.dilation[slot] = dilations_[i];
    std::tie(window.pad_begin[slot], window.pad_end[slot]) = padding(i, x[spatial_axis(i)]);
  }
  return window;
}

Tensor SlidingWindow::tap_pixels(const Ints& x, const Limits& limits) const {
  const Ints image = spatial_sizes(channels_, x).sizes();
  const std::int64_t outside = product(image);
  Tensor table(DType::i64, {1, 1});
  for (int i = 0; i < image.size(); ++i) {
    const std::int64_t windows = output_size(i, image[i]).value();
    const std::int64_t taps = taps_[i].size();
    const std::int64_t front = padding(i, image[i]).first;
    const Tensor outer = std::move(table);
    const std::int64_t outer_taps = outer.shape()[1];
    const Ints shape{checked_multiply(outer.shape()[0], windows),
                     checked_multiply(outer_taps, taps)};
    check_table(limits, DType::i64, shape);
    table = Tensor(DType::i64, shape);
    auto next = table.values<std::int64_t>().begin();
    for (std::int64_t window = 0; window < table.shape()[0]; ++window) {
      const std::int64_t start = window % windows * strides_[i] - front;
      const auto lines =
          outer.values<std::int64_t>().subspan(window / windows * outer_taps, outer_taps);
      for (const std::int64_t line : lines) {
        for (std::int64_t tap = 0; tap < taps; ++tap) {
          const std::int64_t at = start + tap * dilations_[i];
          *next++ = line != outside && at >= 0 && at < image[i] ? line * image[i] + at : outside;
        }
      }
    }
  }
  return table;
}

Tensor SlidingWindow::covered_pixels(const Ints& x, const Limits& limits) const {
  const std::int64_t outside = spatial_sizes(channels_, x).element_count();
  Tensor table = tap_pixels(x, limits);
  const std::int64_t taps = table.shape()[1];
  for (std::int64_t first = 0; first < table.size(); first += taps) {
    const auto window = table.values<std::int64_t>().subspan(first, taps);
    std::ranges::replace(window, outside, std::ranges::min(window));
  }
  return table;
}

AxisMap pool_axes(ops::Channels channels, const Ports& ports) {
  AxisMap map;
  const Ints batch = map.add(AxisRole::mapped);
  const Ints channel = map.add(AxisRole::mapped);
  const Ints space = map.add(AxisRole::windowed, ports.input(0).rank() - 2);
  map.outputs = {arranged(channels, batch, channel, space)};
  map.inputs.assign(ports.input_count(), map.outputs[0]);
  return map;
}

AnyValue sum_per_channel(AnyValue x, ops::Channels channels) {
  Ints axes{0};
  for (int i = 0; i < x.shape().rank() - 2; ++i) axes.push_back(spatial_axis(channels, i));
  return x.graph().add(ops::ReduceSum{axes, false}, x);
}

Operand with_three_spatial_axes(const Operand& x) {
  const int rank = x.shape.size();
  return reshaped(
      x, x.shape.slice(0, 1) + Ints::filled(engine_axes + 2 - rank, 1) + x.shape.slice(1, rank));
}

Operand window_input(Lowering& node, int i, ops::Channels channels) {
  const Operand& x = node.input(i);
  return with_three_spatial_axes(node.staged(
      transposed(x, to_channels_last(channels, x.shape.size())), node.product_type(x.dtype)));
}

}  // namespace tenon::detail
