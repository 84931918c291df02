/// 3 by 3 convolutions by Winograd's method. A tile of 4 by 4 outputs is found from 36 *points*,
/// each a product over the channels, where the definition takes 144 such products. Tiles on
/// which the method would lose accuracy are computed by the definition.

#include <utility>

#include "cpu/epilogue.hpp"
#include "cpu/slices.hpp"
#include "cpu/winograd/filters.hpp"
#include "cpu/winograd/guard.hpp"

namespace tenon::detail::kernels::simd {
namespace {

using winograd::Corner;
using winograd::Filters;
using winograd::Geometry;
using winograd::tile_side;

/// The slices in which the definition reads such a packing.
RecycledVector<Slice> tap_slices(const Geometry& size) {
  if (!size.from_taps) return cut_depth(9, size.channels);
  RecycledVector<Slice> slices;
  for (std::int64_t first = 0; first < size.channels; first += channel_block) {
    slices.push_back({0, 9, first, channel_block});
  }
  return slices;
}

/// A worker takes a *block* of tiles through all three stages, so that their points stay in its
/// cache: the inputs' transform, the products, and the outputs' transform.
///
/// With few tiles for each worker, all of them would read all the filters' stored points. They then
/// share one block, with barriers between the stages, and divide the products by their points.
class Winograd {
 public:
  [[gnu::cold]] Winograd(const ConvCall& call, Filters filters, const Target& target,
                         Scratch& scratch)
      : size_(call, target.inner),
        x_(call.x.address),
        input_height_(call.x.shape[2]),
        input_width_(call.x.shape[3]),
        pads_(call.window.pad_begin),
        inner_(target.inner),
        workers_(target.workers.for_cost(call.y.size() * size_.channels / 4)),
        filters_(std::move(filters)),
        direct_(tap_slices(size_), tile_side * edge(1), inner_.f32, workers_, scratch),
        epilogue_(call.y, call.bias, call.epilogue, target.loops, workers_, scratch),
        zeros_(size_.channels),
        unit_(size_.from_taps ? tile_group : 1),
        is_shared_(!size_.from_taps && workers_.count() > 2 &&
                   size_.tiles * panels() < smallest_block() * workers_.count()),
        blocks_(is_shared_ ? 1 : count_blocks()) {
    const std::int64_t tallest = ceil_div(ceil_div(size_.tiles, unit_), blocks_) * unit_;
    // An odd number of cache lines, so that the points of a tile do not compete for one set.
    const auto spaced = [](std::int64_t floats) {
      return (ceil_div(floats, channel_block) | 1) * channel_block;
    };
    input_stride_ = spaced(tallest * padded_channels());
    total_stride_ = spaced(tallest * edge(1));
    const Workers owners = is_shared_ ? Workers() : workers_;
    inputs_ = {scratch, owners, tile_points * input_stride_};
    totals_ = {scratch, owners, (is_shared_ ? panels() : 1) * tile_points * total_stride_};
    starts_ = {scratch, owners, tallest};
    least_cores_ = {scratch, owners, tallest * padded_channels()};
    core_starts_ = {scratch, owners, tallest};
    thresholds_ = {scratch, owners, tallest};
    bounds_ = {scratch, owners, tallest * edge(1)};
    held_ = {scratch, workers_, 1};
  }

  void operator()(const Frame& frame) const { is_shared_ ? run_stages(frame) : run_blocks(frame); }

 private:
  /// Some neighbouring tiles of a block.
  struct Tiles {
    std::int64_t first;
    std::int64_t count;
    /// The worker whose scratch space holds the block, and the place of the first tile in that.
    int owner;
    std::int64_t place;
  };

  void run_blocks(const Frame& frame) const {
    for (int worker = 0; worker < workers_.count(); ++worker) *held_.at(frame, worker) = -1;
    // Where there are blocks enough, each is transformed by one worker alone.
    const std::int64_t workers = workers_.count();
    const std::int64_t parts = workers == 1 || blocks_ >= 4 * workers ? 1 : panels();
    workers_.parallel_for(blocks_ * parts, [&](std::int64_t task, int worker) {
      const std::int64_t first = first_tile(task / parts);
      const Tiles tiles{first, first_tile(task / parts + 1) - first, worker, 0};
      if (std::exchange(*held_.at(frame, worker), first) != first) transform_inputs(frame, tiles);
      for (std::int64_t panel = task % parts; panel < panels(); panel += parts) {
        write_panel(frame, tiles, panel, worker);
      }
      if (parts == 1) interpret(frame, tiles, worker);
    });
    if (parts == 1 || !epilogue_.has_rest()) return;
    workers_.parallel_ranges(size_.tiles, 64 * size_.filters,
                             [&](auto first, auto last, int worker) {
                               interpret(frame, {first, last - first, worker, 0}, worker);
                             });
  }

  void run_stages(const Frame& frame) const {
    const auto part_of = [&](std::int64_t part, std::int64_t parts) {
      const std::int64_t first = part * size_.tiles / parts;
      return Tiles{first, (part + 1) * size_.tiles / parts - first, 0, first};
    };
    const std::int64_t workers = workers_.count();
    const std::int64_t ranges = std::min(size_.tiles, 2 * workers);
    workers_.parallel_for(ranges, [&](std::int64_t task, int /*worker*/) {
      transform_inputs(frame, part_of(task, ranges));
    });
    const std::int64_t products = tile_points * panels();
    const std::int64_t parts = std::min(ceil_div(8 * workers, products), ceil_div(size_.tiles, 24));
    workers_.parallel_for(products * parts, [&](std::int64_t task, int /*worker*/) {
      multiply_point(frame, part_of(task % parts, parts), task / parts % panels(),
                     task / parts / panels());
    });
    workers_.parallel_for(ranges, [&](std::int64_t task, int worker) {
      for (std::int64_t panel = 0; panel < panels(); ++panel) {
        write_panel(frame, part_of(task, ranges), panel, worker);
      }
      interpret(frame, part_of(task, ranges), worker);
    });
  }

  /// The rest of the epilogue, on tiles that have all their filters.
  void interpret(const Frame& frame, const Tiles& tiles, int worker) const {
    const std::int64_t end = tiles.first + tiles.count;
    for (std::int64_t tile = tiles.first; epilogue_.has_rest() && tile < end;) {
      const Corner at = size_.corner(tile);
      const std::int64_t count = std::min(end - tile, size_.across - tile % size_.across);
      const std::int64_t pixels = std::min(count * tile_side, size_.width - at.left);
      for (std::int64_t row = at.top; row < std::min(at.top + tile_side, size_.height); ++row) {
        epilogue_.run_rest(frame, (at.image * size_.height + row) * size_.width + at.left, pixels,
                           0, size_.filters, worker);
      }
      tile += count;
    }
  }

  [[gnu::noinline]] std::int64_t panels() const { return filters_.packing.panels(); }
  /// The first filter of a panel.
  [[gnu::noinline]] std::int64_t edge(std::int64_t panel) const {
    return filters_.packing.first_column(panel);
  }
  const float* taps(const Frame& frame, std::int64_t filter) const {
    return frame.at<const float>(filters_.taps) + filter * filters_.packing.depth;
  }
  WinogradGuard guard(const Frame& frame) const {
    return {frame.at<const float>(filters_.guard), size_.channels, inner_};
  }
  float* totals(const Frame& frame, const Tiles& tiles, std::int64_t panel) const {
    return totals_.at(frame, tiles.owner) + (is_shared_ ? panel * tile_points * total_stride_ : 0);
  }

  /// With fewer tiles, a worker would wait for the filters to arrive.
  std::int64_t smallest_block() const { return size_.from_taps ? 2 * tile_group : 12; }

  /// A block's points share the L2 cache with small weights. Larger ones pass once for each block.
  /// Workers divide the tiles before the filters, so that a pixel stays on the core that made it.
  std::int64_t count_blocks() const {
    const bool is_small = size_.channels * size_.filters <= 6144;
    const std::int64_t most = size_.from_taps ? 4 * tile_group : is_small ? 24 : 54;
    const std::int64_t fewest = ceil_div(size_.tiles, most);
    const std::int64_t workers = workers_.count();
    const std::int64_t even = round_up(fewest, workers);
    if (size_.tiles >= even * smallest_block()) return even;
    const std::int64_t enough = round_up(fewest, std::max<std::int64_t>(workers / panels(), 1));
    if (!size_.from_taps) return enough;
    return std::min(std::max(enough, size_.tiles / smallest_block()), ceil_div(size_.tiles, unit_));
  }

  std::int64_t padded_channels() const { return round_up(size_.channels, channel_block); }
  std::int64_t first_tile(std::int64_t block) const {
    return std::min(size_.tiles, block * ceil_div(size_.tiles, unit_) / blocks_ * unit_);
  }

  /// The channels of the pixel that lies this far down and across from a tile's first input.
  const float* pixel(const float* x, const Corner& at, std::int64_t down,
                     std::int64_t across) const {
    const std::int64_t row = at.top + down - pads_[1];
    const std::int64_t column = at.left + across - pads_[2];
    if (row < 0 || row >= input_height_ || column < 0 || column >= input_width_) {
      return zeros_.data();
    }
    return x + ((at.image * input_height_ + row) * input_width_ + column) * size_.channels;
  }

  void locate_pixels(const float* x, const Corner& at, TileInput& tile) const {
    const float* first = pixel(x, at, 0, 0);
    const std::int64_t across = size_.channels;
    const std::int64_t down = input_width_ * across;
    // Most tiles meet no padding, which their two corners tell.
    if (first != zeros_.data() && pixel(x, at, 5, 5) != zeros_.data()) {
      for (std::int64_t r = 0; r < 6; ++r) {
        for (std::int64_t c = 0; c < 6; ++c) tile.pixels[6 * r + c] = first + r * down + c * across;
      }
      return;
    }
    for (std::int64_t r = 0; r < 6; ++r) {
      for (std::int64_t c = 0; c < 6; ++c) tile.pixels[6 * r + c] = pixel(x, at, r, c);
    }
  }

  void transform_inputs(const Frame& frame, const Tiles& tiles) const {
    const auto* x = frame.at<const float>(x_);
    const std::int64_t group_stride = tile_points * tile_group * size_.channels;
    TileInput tile{.channels = size_.channels,
                   .point_stride = size_.from_taps ? tile_group * channel_block : input_stride_,
                   .block_stride = (size_.from_taps ? tile_points * tile_group : 1) * channel_block,
                   .channel_gains = guard(frame).channel_gains(),
                   .least_energy = guard(frame).least_energy()};
    // Tiles that only fill up a group are all padding.
    size_.for_each_tile(
        tiles.first, round_up(tiles.count, unit_), [&](std::int64_t i, const Corner& at) {
          if (i < tiles.count) {
            locate_pixels(x, at, tile);
          } else {
            std::ranges::fill(tile.pixels, zeros_.data());
          }
          i += tiles.place;
          tile.has_lower_half = at.top + tile_side / 2 < size_.height;
          tile.has_right_half = at.left + tile_side / 2 < size_.width;
          tile.least_cores = least_cores_.at(frame, tiles.owner) + i * padded_channels();
          core_starts_.at(frame, tiles.owner)[i] = tile.least_cores;
          tile.points =
              inputs_.at(frame, tiles.owner) +
              (size_.from_taps ? i / tile_group * group_stride + i % tile_group * channel_block
                               : i * padded_channels());
          starts_.at(frame, tiles.owner)[i] = tile.points;
          thresholds_.at(frame, tiles.owner)[i] = inner_.winograd.input(tile);
          if (size_.from_taps && (i + 1) % tile_group == 0) {
            inner_.winograd.arrange(tile.points - (tile_group - 1) * channel_block, group_stride);
          }
        });
  }

  void multiply(const Frame& frame, const Tiles& tiles, std::int64_t panel) const {
    if (size_.from_taps) {
      return inner_.winograd.multiply_taps({.inputs = inputs_.at(frame, tiles.owner),
                                            .taps = taps(frame, edge(panel)),
                                            .blocks = size_.channels / channel_block,
                                            .groups = ceil_div(tiles.count, tile_group),
                                            .totals = totals(frame, tiles, panel)});
    }
    for (int point = 0; point < tile_points; ++point) multiply_point(frame, tiles, panel, point);
  }

  /// With the filters' stored points.
  void multiply_point(const Frame& frame, const Tiles& tiles, std::int64_t panel,
                      std::int64_t point) const {
    // The output transform magnifies the rounding of these sums, so their runs are shorter.
    constexpr std::int64_t run = longest_run / 2;
    const std::int64_t left = edge(panel);
    const std::int64_t width = edge(panel + 1) - left;
    const auto* weights = frame.at<const float>(filters_.points);
    const float* own = weights + (left * tile_points + point * width) * size_.channels;
    const bool is_last = point + 1 == tile_points && left + width >= size_.filters;
    const float* next = is_last ? weights : own + width * size_.channels;
    float* sums = totals(frame, tiles, panel) + point * total_stride_ + tiles.place * width;
    for (std::int64_t first = 0; first < size_.channels; first += run) {
      const std::int64_t count = std::min(run, size_.channels - first);
      inner_.f32.multiply({.starts = starts_.at(frame, tiles.owner) + tiles.place,
                           .step = 1,
                           .skip = point * input_stride_ + first,
                           .segments = 1,
                           .segment_length = count,
                           .rows = tiles.count,
                           .columns = width,
                           .panel = own + first * width,
                           .resumes = first > 0,
                           .upcoming = {reinterpret_cast<std::uintptr_t>(next + first * width),
                                        count * width * std::int64_t{sizeof(float)}},
                           .output = {sums, width}});
    }
  }

  /// One panel of filters on one tile, by the definition.
  void convolve_directly(const Frame& frame, const Corner& at, std::int64_t left,
                         std::int64_t width, int worker) const {
    const auto* x = frame.at<const float>(x_);
    const float* filters = taps(frame, left);
    const std::int64_t count = std::min(tile_side, size_.width - at.left);
    for (std::int64_t row = 0; row < std::min(tile_side, size_.height - at.top); ++row) {
      const float* starts[9 * tile_side];
      for (std::int64_t tap = 0; tap < 9; ++tap) {
        for (std::int64_t i = 0; i < count; ++i) {
          starts[tap * count + i] = pixel(x, at, row + tap / 3, i + tap % 3);
        }
      }
      const std::int64_t first = (at.image * size_.height + at.top + row) * size_.width + at.left;
      direct_.run({.starts = starts,
                   .step = 1,
                   .rows = count,
                   .columns = std::min(width, size_.filters - left),
                   .panel = filters,
                   .upcoming = {reinterpret_cast<std::uintptr_t>(filters), 0},
                   .output = epilogue_.output(frame, first, left)},
                  width, filters, frame, worker);
    }
  }

  /// One panel of filters on tiles whose inputs have been transformed. A block that is not shared
  /// is multiplied here, if the guard passes any of its tiles.
  void write_panel(const Frame& frame, const Tiles& tiles, std::int64_t panel, int worker) const {
    const std::int64_t left = edge(panel);
    const std::int64_t width = edge(panel + 1) - left;
    const WinogradGuard::Tiles found{tiles.count, core_starts_.at(frame, tiles.owner) + tiles.place,
                                     thresholds_.at(frame, tiles.owner) + tiles.place};
    float* bounds = bounds_.at(frame, tiles.owner) + tiles.place * edge(1);
    const bool all_are_safe = guard(frame).check(found, left, width, bounds);
    bool has_products = is_shared_;
    size_.for_each_tile(tiles.first, tiles.count, [&](std::int64_t i, const Corner& at) {
      if (!all_are_safe && !guard(frame).is_safe(found, i, width, bounds)) {
        return convolve_directly(frame, at, left, width, worker);
      }
      if (!std::exchange(has_products, true)) multiply(frame, tiles, panel);
      const std::int64_t place = size_.from_taps
                                     ? i / tile_group * tile_points * tile_group + i % tile_group
                                     : tiles.place + i;
      const std::int64_t pixel = (at.image * size_.height + at.top) * size_.width + at.left;
      inner_.winograd.output({.points = totals(frame, tiles, panel) + place * width,
                              .point_stride = size_.from_taps ? tile_group * width : total_stride_,
                              .columns = std::min(width, size_.filters - left),
                              .height = std::min(tile_side, size_.height - at.top),
                              .width = std::min(tile_side, size_.width - at.left),
                              .row_stride = size_.width * size_.filters,
                              .output = epilogue_.output(frame, pixel, left)});
    });
  }

  Geometry size_;
  Address x_;
  std::int64_t input_height_;
  std::int64_t input_width_;
  Window::Triple pads_;
  const InnerLoops& inner_;
  Workers workers_;
  Filters filters_;
  SlicedProduct<float> direct_;
  Epilogue<float> epilogue_;
  RecycledVector<float> zeros_;
  /// Blocks begin at multiples of this many tiles.
  std::int64_t unit_;
  bool is_shared_;
  std::int64_t blocks_;
  /// Between the points of a tile, unless the filters' come from their taps.
  std::int64_t input_stride_ = 0;
  std::int64_t total_stride_ = 0;
  PerWorker<float> inputs_;
  PerWorker<float> totals_;
  PerWorker<const float*> starts_;
  PerWorker<float> least_cores_;
  PerWorker<const float*> core_starts_;
  PerWorker<float> thresholds_;
  PerWorker<float> bounds_;
  /// The first tile of the block whose inputs a worker has transformed.
  PerWorker<std::int64_t> held_;
};

}  // namespace

bool suits_winograd(const ConvCall& call, const Target& target) {
  constexpr Window plain{.taps = {1, 3, 3}};
  const Window& window = call.window;
  if (!target.winograd || call.groups != 1 || window.taps != plain.taps ||
      window.stride != plain.stride || window.dilation != plain.dilation ||
      call.x.shape[1] != call.y.shape[1] || window.pad_begin[0] != 0) {
    return false;
  }
  const Geometry size(call, target.inner);
  const auto direct = static_cast<double>(9 * size.images * size.height * size.width);
  // It must repay its error too, which grows with the number of channels.
  constexpr std::int64_t most_channels = 2048;
  // Weights that change are measured for the guard, and perhaps transformed, at each run.
  const double preparing = call.weights.address.constant ? 0 : 1000;
  return size.channels >= channel_block && size.channels <= most_channels &&
         1.25 * (size.cost() + preparing) < direct;
}

Step prepare_winograd(const ConvCall& call, const MatrixLayout& layout, const Target& target,
                      Scratch& scratch) {
  std::optional<Filters> filters =
      winograd::constant_filters(call.weights.address, layout, {call, target.inner}, target);
  if (!filters) return {};
  return Winograd(call, std::move(*filters), target, scratch);
}

Step prepare_changing_winograd(const ConvCall& call, const MatrixLayout& layout,
                               const Target& target, Scratch& scratch) {
  auto [filters, make] = winograd::changing_filters(call.weights.address, layout,
                                                    {call, target.inner}, target, scratch);
  return in_sequence({std::move(make), Winograd(call, std::move(filters), target, scratch)});
}

}  // namespace tenon::detail::kernels::simd
