/// 3 by 3 convolutions by Winograd's method. A tile of 4 by 4 outputs is found from 36 *points*,
/// each a product over the channels, where the definition takes 144 such products. Tiles on
/// which the method would lose accuracy are computed by the definition.

#include <utility>

#include "cpu/epilogue.hpp"
#include "cpu/simd.hpp"
#include "cpu/slices.hpp"
#include "cpu/winograd_guard.hpp"

namespace tenon::detail::kernels::simd {
namespace {

constexpr std::int64_t tile_side = 4;

/// The sizes of a call, and how it would be run.
struct Geometry {
  Geometry(const ConvCall& call, const InnerLoops& inner)
      : height(call.y.shape[2]),
        width(call.y.shape[3]),
        channels(call.x.shape.back()),
        filters(call.y.shape.back()),
        images(call.y.shape[0] * call.y.shape[1]),
        most_stored(inner.winograd.most_stored) {}

  std::int64_t height;
  std::int64_t width;
  std::int64_t channels;
  std::int64_t filters;
  std::int64_t images;
  std::int64_t most_stored;
  std::int64_t down = ceil_div(height, tile_side);
  std::int64_t across = ceil_div(width, tile_side);
  std::int64_t tiles = images * down * across;
  /// The filters' points are four times the size of their taps. If they are large, or serve few
  /// tiles, it is quicker to compute them as they are needed than to fetch them.
  bool from_taps = channels % channel_block == 0 &&
                   (channels * filters > most_stored || tiles <= 2 * tile_group);

  /// In multiply-adds for each channel and filter.
  double cost() const {
    constexpr double per_transform = 220;
    const auto real = [](std::int64_t count) { return static_cast<double>(count); };
    const double computed =
        from_taps ? 1.5 * real(round_up(tiles, tile_group)) : std::max(real(tiles), 12.0);
    return tile_points * computed +
           per_transform * real(tiles) * (1 / real(filters) + 2 / real(channels));
  }
};

/// Where the filters' points come from their taps, the taps of a block of channels lie together.
Packing packing_for(MatrixLayout filters, const Geometry& size, const InnerLoops& inner) {
  if (!size.from_taps) return {filters, inner.f32.width, inner.panel_vectors};
  filters.rows = StridedOffsets({size.channels / channel_block, 9, channel_block},
                                {channel_block, size.channels, 1});
  return {filters, inner.f32.width, 1};
}

/// The slices in which the definition reads such a packing.
RecycledVector<Slice> tap_slices(const Geometry& size) {
  if (!size.from_taps) return cut_depth(9, size.channels);
  RecycledVector<Slice> slices;
  for (std::int64_t first = 0; first < size.channels; first += channel_block) {
    slices.push_back({0, 9, first, channel_block});
  }
  return slices;
}

/// Each panel of taps becomes one with 36 points for every nine of them.
Tensor points_of(const float* taps, const Packing& packing, FilterTransform transform) {
  const std::int64_t channels = packing.depth / 9;
  Tensor points = Tensor::uninitialised(DType::f32, {packing.size() / 9 * tile_points});
  for (std::int64_t panel = 0; panel < packing.panels(); ++panel) {
    const std::int64_t left = packing.first_column(panel);
    transform(taps + left * packing.depth, channels * (packing.first_column(panel + 1) - left),
              &points.values<float>()[left * channels * tile_points]);
  }
  return points;
}

class Winograd {
 public:
  Winograd(const ConvCall& call, const Packing& packing, WinogradGuard guard, const Target& target,
           Scratch& scratch)
      : size_(call, target.inner),
        x_(call.x.address),
        input_height_(call.x.shape[2]),
        input_width_(call.x.shape[3]),
        pads_(call.window.pad_begin),
        inner_(target.inner),
        workers_(target.workers.for_cost(call.y.size() * size_.channels / 4)),
        packing_(packing),
        guard_(std::move(guard)),
        taps_(target.packings.panels(call.weights.address, packing_, workers_)),
        direct_(tap_slices(size_), tile_side * packing_.first_column(1), inner_.f32, workers_,
                scratch),
        epilogue_(call.y, call.bias, call.epilogue, target.loops, workers_, scratch),
        zeros_(size_.channels),
        unit_(size_.from_taps ? tile_group : 1),
        blocks_(count_blocks()) {
    if (!size_.from_taps) {
      points_ = target.packings.shared(
          call.weights.address, packing_, PackedForm::winograd_points,
          [&](const std::byte*) { return points_of(taps(), packing_, inner_.winograd.filters); });
    }
    const std::int64_t tallest = ceil_div(ceil_div(size_.tiles, unit_), blocks_) * unit_;
    // An odd number of cache lines, so that the points of a tile do not compete for one set.
    const auto spaced = [](std::int64_t floats) {
      return (ceil_div(floats, channel_block) | 1) * channel_block;
    };
    input_stride_ = spaced(tallest * padded_channels());
    total_stride_ = spaced(tallest * packing_.first_column(1));
    inputs_ = {scratch, workers_, tile_points * input_stride_};
    totals_ = {scratch, workers_, tile_points * total_stride_};
    starts_ = {scratch, workers_, tallest};
    least_cores_ = {scratch, workers_, tallest * padded_channels()};
    core_starts_ = {scratch, workers_, tallest};
    thresholds_ = {scratch, workers_, tallest};
    bounds_ = {scratch, workers_, tallest * packing_.first_column(1)};
    held_ = {scratch, workers_, 1};
  }

  void operator()(const Frame& frame) const {
    for (int worker = 0; worker < workers_.count(); ++worker) *held_.at(frame, worker) = -1;
    const std::int64_t panels = packing_.panels();
    // Where there are blocks enough, each is transformed by one worker alone.
    const std::int64_t parts = blocks_ >= std::int64_t{4} * workers_.count() ? 1 : panels;
    workers_.parallel_for(blocks_ * parts, [&](std::int64_t task, int worker) {
      const std::int64_t first = first_tile(task / parts);
      const std::int64_t count = first_tile(task / parts + 1) - first;
      if (std::exchange(*held_.at(frame, worker), first) != first) {
        transform_inputs(frame, first, count, worker);
      }
      for (std::int64_t panel = task % parts; panel < panels; panel += parts) {
        compute_panel(frame, first, count, panel, worker);
      }
    });
    if (!epilogue_.has_rest()) return;
    workers_.parallel_ranges(size_.images * size_.height * size_.width, 4 * size_.filters,
                             [&](auto first, auto last, int worker) {
                               epilogue_.run_rest(frame, first, last - first, 0, size_.filters,
                                                  worker);
                             });
  }

 private:
  struct Corner {
    std::int64_t image;
    std::int64_t top;
    std::int64_t left;
  };

  const float* taps() const { return reinterpret_cast<const float*>(taps_.get()); }

  /// A block's points share the L2 cache with small weights. Larger ones pass once for each block.
  std::int64_t count_blocks() const {
    const bool is_small = size_.channels * size_.filters <= 6144;
    const std::int64_t most = size_.from_taps ? 4 * tile_group : is_small ? 24 : 54;
    const std::int64_t fewest = ceil_div(size_.tiles, most);
    const std::int64_t even = round_up(fewest, workers_.count());
    return size_.tiles >= even * most / 2 && !size_.from_taps ? even : fewest;
  }

  std::int64_t padded_channels() const { return round_up(size_.channels, channel_block); }
  std::int64_t first_tile(std::int64_t block) const {
    return std::min(size_.tiles, block * ceil_div(size_.tiles, unit_) / blocks_ * unit_);
  }

  /// Calls `f(i, corner)` for each of `count` tiles.
  template <class F>
  void for_each_tile(std::int64_t first, std::int64_t count, const F& f) const {
    const std::int64_t row = first / size_.across;
    Corner at{row / size_.down, row % size_.down * tile_side, first % size_.across * tile_side};
    for (std::int64_t i = 0; i < count; ++i) {
      f(i, at);
      at.left += tile_side;
      if (at.left >= size_.width) at = {at.image, at.top + tile_side, 0};
      if (at.top >= size_.height) at = {at.image + 1, 0, 0};
    }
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

  void transform_inputs(const Frame& frame, std::int64_t first, std::int64_t count,
                        int worker) const {
    const auto* x = frame.at<const float>(x_);
    const std::int64_t group_stride = tile_points * tile_group * size_.channels;
    TileInput tile{.channels = size_.channels,
                   .point_stride = size_.from_taps ? tile_group * channel_block : input_stride_,
                   .block_stride = (size_.from_taps ? tile_points * tile_group : 1) * channel_block,
                   .channel_gains = guard_.channel_gains(),
                   .least_energy = guard_.least_energy()};
    // Tiles that only fill up a group are all padding.
    for_each_tile(first, round_up(count, unit_), [&](std::int64_t i, const Corner& at) {
      if (i < count) {
        locate_pixels(x, at, tile);
      } else {
        std::ranges::fill(tile.pixels, zeros_.data());
      }
      tile.has_lower_half = at.top + tile_side / 2 < size_.height;
      tile.has_right_half = at.left + tile_side / 2 < size_.width;
      tile.least_cores = least_cores_.at(frame, worker) + i * padded_channels();
      core_starts_.at(frame, worker)[i] = tile.least_cores;
      tile.points =
          inputs_.at(frame, worker) +
          (size_.from_taps ? i / tile_group * group_stride + i % tile_group * channel_block
                           : i * padded_channels());
      starts_.at(frame, worker)[i] = tile.points;
      thresholds_.at(frame, worker)[i] = inner_.winograd.input(tile);
      if (size_.from_taps && (i + 1) % tile_group == 0) {
        inner_.winograd.arrange(tile.points - (tile_group - 1) * channel_block, group_stride);
      }
    });
  }

  void multiply(const Frame& frame, std::int64_t tiles, std::int64_t panel, int worker) const {
    const std::int64_t left = packing_.first_column(panel);
    const std::int64_t width = packing_.first_column(panel + 1) - left;
    float* totals = totals_.at(frame, worker);
    if (size_.from_taps) {
      return inner_.winograd.multiply_taps({.inputs = inputs_.at(frame, worker),
                                            .taps = taps() + left * packing_.depth,
                                            .blocks = size_.channels / channel_block,
                                            .groups = ceil_div(tiles, tile_group),
                                            .totals = totals});
    }
    const auto* weights = reinterpret_cast<const float*>(points_.get());
    // The output transform magnifies the rounding of these sums, so their runs are shorter.
    constexpr std::int64_t run = longest_run / 2;
    const std::int64_t size = size_.channels * width;
    const float* end = weights + packing_.size() / 9 * tile_points;
    const float* own = weights + left * size_.channels * tile_points;
    for (std::int64_t point = 0; point < tile_points; ++point, own += size) {
      const float* next = own + size < end ? own + size : weights;
      for (std::int64_t first = 0; first < size_.channels; first += run) {
        const std::int64_t count = std::min(run, size_.channels - first);
        inner_.f32.multiply({.starts = starts_.at(frame, worker),
                             .step = 1,
                             .skip = point * input_stride_ + first,
                             .segments = 1,
                             .segment_length = count,
                             .rows = tiles,
                             .columns = width,
                             .panel = own + first * width,
                             .resumes = first > 0,
                             .upcoming = {reinterpret_cast<std::uintptr_t>(next + first * width),
                                          count * width * std::int64_t{sizeof(float)}},
                             .output = {totals + point * total_stride_, width}});
      }
    }
  }

  /// One panel of filters on one tile, by the definition.
  void convolve_directly(const Frame& frame, const Corner& at, std::int64_t left,
                         std::int64_t width, int worker) const {
    const auto* x = frame.at<const float>(x_);
    const float* filters = taps() + left * packing_.depth;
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

  /// One panel of filters on a block of tiles, whose inputs have been transformed.
  void compute_panel(const Frame& frame, std::int64_t first, std::int64_t count, std::int64_t panel,
                     int worker) const {
    const std::int64_t left = packing_.first_column(panel);
    const std::int64_t width = packing_.first_column(panel + 1) - left;
    const WinogradGuard::Tiles tiles{count, core_starts_.at(frame, worker),
                                     thresholds_.at(frame, worker)};
    float* bounds = bounds_.at(frame, worker);
    const bool all_are_safe = guard_.check(tiles, left, width, bounds);
    bool has_products = false;
    for_each_tile(first, count, [&](std::int64_t i, const Corner& at) {
      if (!all_are_safe && !guard_.is_safe(tiles, i, width, bounds)) {
        return convolve_directly(frame, at, left, width, worker);
      }
      if (!std::exchange(has_products, true)) multiply(frame, count, panel, worker);
      const std::int64_t place =
          size_.from_taps ? i / tile_group * tile_points * tile_group + i % tile_group : i;
      const std::int64_t pixel = (at.image * size_.height + at.top) * size_.width + at.left;
      inner_.winograd.output({.points = totals_.at(frame, worker) + place * width,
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
  Packing packing_;
  WinogradGuard guard_;
  std::shared_ptr<std::byte> taps_;
  /// Null if the filters' points come from their taps.
  std::shared_ptr<std::byte> points_;
  SlicedProduct<float> direct_;
  Epilogue<float> epilogue_;
  RecycledVector<float> zeros_;
  /// Blocks begin at multiples of this many tiles.
  std::int64_t unit_;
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
  if (!target.winograd || !call.weights.address.constant || call.groups != 1 ||
      window.taps != plain.taps || window.stride != plain.stride ||
      window.dilation != plain.dilation || call.x.shape[1] != call.y.shape[1] ||
      window.pad_begin[0] != 0) {
    return false;
  }
  const Geometry size(call, target.inner);
  const auto direct = static_cast<double>(9 * size.images * size.height * size.width);
  // It must repay its error too, which grows with the number of channels.
  constexpr std::int64_t most_channels = 2048;
  return size.channels >= channel_block && size.channels <= most_channels &&
         1.25 * size.cost() < direct;
}

Step prepare_winograd(const ConvCall& call, const MatrixLayout& filters, const Target& target,
                      Scratch& scratch) {
  const Packing packing = packing_for(filters, Geometry(call, target.inner), target.inner);
  WinogradGuard guard(call.weights.address, packing, target.inner, target.packings);
  if (!guard.allows_weights()) return {};
  return Winograd(call, packing, std::move(guard), target, scratch);
}

}  // namespace tenon::detail::kernels::simd
