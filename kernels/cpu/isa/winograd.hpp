#pragma once

/// Winograd's F(4x4, 3x3), on the points 0, 1, -1, 2, -2 and infinity. The usual fractions in the
/// filters' transform are moved to the output's, which runs far less often in `multiply_taps`.

#include "cpu/isa/move.hpp"
#include "cpu/isa/reduce.hpp"

namespace tenon::detail::kernels::simd::TENON_ISA {

/// The polynomial `a + b x + c x^2` at one of the points.
template <int Point>
TENON_INLINE Floats filter_at(Floats a, Floats b, Floats c) {
  if constexpr (Point == 0) return a;
  if constexpr (Point == 1) return (a + c) + b;
  if constexpr (Point == 2) return (a + c) - b;
  if constexpr (Point == 5) return c;
  return multiply_add(Floats(Point == 3 ? 2 : -2), b, multiply_add(Floats(4), c, a));
}

/// The input transform along one axis, in place.
TENON_INLINE void spread_input(Floats (&d)[6]) {
  const Floats even = multiply_add(Floats(-4), d[2], d[4]);
  const Floats odd = multiply_add(Floats(-4), d[1], d[3]);
  const Floats far_even = d[4] - d[2];
  const Floats far_odd = d[3] - d[1];
  d[0] = multiply_add(Floats(4), d[0] - d[2], far_even);
  d[5] = multiply_add(Floats(-4), far_odd, d[5] - d[3]);
  d[1] = even + odd;
  d[2] = even - odd;
  d[3] = multiply_add(Floats(2), far_odd, far_even);
  d[4] = multiply_add(Floats(-2), far_odd, far_even);
}

/// The output transform along one axis. It leaves the four results at the front.
TENON_INLINE void gather_output(Floats (&m)[6]) {
  const Floats even = (m[1] + m[2]) * Floats(-1.0F / 6);
  const Floats odd = (m[1] - m[2]) * Floats(-1.0F / 6);
  const Floats far_even = m[3] + m[4];
  const Floats far_odd = m[3] - m[4];
  m[0] = multiply_add(Floats(0.25F), m[0], multiply_add(Floats(1.0F / 24), far_even, even));
  m[1] = multiply_add(Floats(1.0F / 12), far_odd, odd);
  m[2] = multiply_add(Floats(1.0F / 6), far_even, even);
  m[3] = multiply_add(Floats(1.0F / 3), far_odd, odd + m[5]);
}

/// Sums of squares over the parts of a tile: its four cores, in row-major order, and the border
/// around them. `winograd/guard.hpp` has a picture.
struct Energies {
  Floats cores[4]{0.0F, 0.0F, 0.0F, 0.0F};
  Floats border = 0.0F;

  TENON_INLINE void add_column(const Floats (&pixels)[6], int column) {
    const bool is_border = column == 0 || column == 5;
    Floats rest = pixels[0] * pixels[0];
    TENON_UNROLL
    for (int row = 1; row < 6; ++row) {
      Floats& sum = is_border || row == 5 ? rest : cores[(row - 1) / 2 * 2 + (column - 1) / 2];
      sum = multiply_add(pixels[row], pixels[row], sum);
    }
    border += rest;
  }
};

/// The least of the cores that the tile's outputs cover.
TENON_INLINE Floats least_core(const TileInput& tile, const Floats (&cores)[4]) {
  const auto least_in_row = [&](int left) TENON_LAMBDA {
    return tile.has_right_half ? lesser(cores[left], cores[left + 1]) : cores[left];
  };
  return tile.has_lower_half ? lesser(least_in_row(0), least_in_row(2)) : least_in_row(0);
}

/// One vector of channels, which lies `offset` floats into each of the `pixels`.
TENON_INLINE void transform_channels(const TileInput& tile, std::int64_t channel,
                                     const float* const* pixels, std::int64_t offset,
                                     Energies& totals) {
  Floats rows[6][6];
  Energies own;
  const std::uintptr_t two_tiles_on = 8 * tile.channels * sizeof(float);
  TENON_UNROLL
  for (int j = 0; j < 6; ++j) {
    Floats column[6];
    TENON_UNROLL
    for (int i = 0; i < 6; ++i) column[i] = load(pixels[6 * i + j] + offset);
    // The lower right 4 by 4 pixels are the ones that no earlier tile has brought into cache.
    TENON_UNROLL
    for (int i = 2; i < 6; ++i) {
      if (j >= 2) prefetch(address_of(pixels[6 * i + j] + offset) + two_tiles_on);
    }
    own.add_column(column, j);
    spread_input(column);
    TENON_UNROLL
    for (int i = 0; i < 6; ++i) rows[i][j] = column[i];
  }
  const Floats gain = load(tile.channel_gains + channel);
  totals.border = multiply_add(gain, own.border, totals.border);
  TENON_UNROLL
  for (int i = 0; i < 4; ++i) totals.cores[i] = multiply_add(gain, own.cores[i], totals.cores[i]);
  store(tile.least_cores + channel, square_root(least_core(tile, own.cores)));

  const std::int64_t stride = tile.point_stride;
  float* to = tile.points + channel / channel_block * tile.block_stride + channel % channel_block;
  TENON_UNROLL
  for (auto& row : rows) {
    spread_input(row);
    TENON_UNROLL
    for (int j = 0; j < 6; ++j, to += stride) store(to, row[j]);
  }
}

inline float transform_input(const TileInput& tile) {
  Energies totals{.border = Floats(tile.least_energy)};
  float padded[tile_points][width_of<float>];
  const float* padded_pixels[tile_points];
  for (std::int64_t channel = 0; channel < tile.channels; channel += width_of<float>) {
    // Copying the last few channels into whole vectors spares a second copy of the transform.
    const bool is_whole = channel + width_of<float> <= tile.channels;
    for (int i = 0; !is_whole && i < tile_points; ++i) {
      store(padded[i], load(tile.pixels[i] + channel, tile.channels - channel));
      padded_pixels[i] = padded[i];
    }
    transform_channels(tile, channel, is_whole ? tile.pixels : padded_pixels,
                       is_whole ? channel : 0, totals);
  }

  const auto total = [](Floats x) TENON_LAMBDA {
    return reduce_lanes<Primitive::add, width_of<float> / 2>(x, float_lanes);
  };
  float energy = total(totals.border);
  TENON_UNROLL
  for (Floats& core : totals.cores) {
    core = Floats(total(core));
    energy += core.data[0];
  }
  const float weakest = least_core(tile, totals.cores).data[0];
  const bool is_even = energy < infinity<float> && energy <= most_unevenness * weakest;
  return is_even ? square_root(Floats(energy)).data[0] / most_leverage : __builtin_nanf("");
}

inline bool all_reach(const float* bounds, std::int64_t rows, std::int64_t width,
                      const float* thresholds) {
  xsimd::batch_bool<float> reached(true);
  for (std::int64_t row = 0; row < rows; ++row, bounds += width) {
    for (std::int64_t i = 0; i < width; i += width_of<float>) {
      reached = reached & (load(bounds + i) >= Floats(thresholds[row]));
    }
  }
  return xsimd::all(reached);
}

/// The outputs come in a burst, with no arithmetic to hide their misses behind. So each tile
/// fetches the pixels of the next but one.
TENON_INLINE void prefetch_outputs(const TileOutput& tile, std::int64_t column) {
  const Output<float>& output = tile.output;
  for (std::int64_t i = 0; i < 4; ++i) {
    TENON_UNROLL
    for (std::int64_t j = 8; j < 12; ++j) {
      const std::uintptr_t at = (i * tile.row_stride + j * output.stride + column) * sizeof(float);
      prefetch_to_write(address_of(output.y) + at);
      if (output.residual != nullptr) prefetch(address_of(output.residual) + at);
    }
  }
}

inline void transform_output(const TileOutput& shared) {
  const TileOutput tile = shared;
  for (std::int64_t column = 0; column < tile.columns; column += width_of<float>) {
    const std::int64_t count = tile.columns - column;
    const float* from = tile.points + column;
    if (column % channel_block == 0) prefetch_outputs(tile, column);
    Floats columns[4][6];
    TENON_UNROLL
    for (int i = 0; i < 6; ++i) {
      Floats row[6];
      TENON_UNROLL
      for (int j = 0; j < 6; ++j, from += tile.point_stride) row[j] = load(from);
      gather_output(row);
      TENON_UNROLL
      for (int j = 0; j < 4; ++j) columns[j][i] = row[j];
    }
    const Floats bias = tile.output.bias ? load(tile.output.bias + column, count) : Floats(0.0F);
    Floats pixels[4][4][1];
    TENON_UNROLL
    for (int j = 0; j < 4; ++j) {
      gather_output(columns[j]);
      TENON_UNROLL
      for (int i = 0; i < 4; ++i) pixels[i][j][0] = columns[j][i] + bias;
    }
    for (std::int64_t i = 0; i < tile.height; ++i) {
      const std::int64_t at = i * tile.row_stride + column;
      if (tile.width == 4 && count >= width_of<float>) {
        finish(pixels[i], tile.output, at, width_of<float>);
        continue;
      }
      for (std::int64_t j = 0; j < tile.width; ++j) {
        Floats pixel[1][1]{{pixels[i][j][0]}};
        finish(pixel, tile.output, at + j * tile.output.stride, count);
      }
    }
  }
}

/// Calls `f.operator()<i>()` for `i` from `First`, `Count` times.
template <int First, int Count, class F>
TENON_INLINE void for_each_constant(const F& f) {
  f.template operator()<First>();
  if constexpr (Count > 1) for_each_constant<First + 1, Count - 1>(f);
}

/// One row of a filter's points, from its taps, which are `stride` apart.
template <int Row, int First, int Count, class F>
TENON_INLINE void for_each_filter_point(const float* taps, std::int64_t stride, const F& f) {
  Floats half[3];
  TENON_UNROLL
  for (int k = 0; k < 3; ++k) {
    half[k] = filter_at<Row>(load(taps + k * stride), load(taps + (3 + k) * stride),
                             load(taps + (6 + k) * stride));
  }
  for_each_constant<First, Count>(
      [&]<int Column>() TENON_LAMBDA { f(Column, filter_at<Column>(half[0], half[1], half[2])); });
}

inline void transform_filters(const float* taps, std::int64_t size, float* points) {
  for_each_constant<0, 6>([&]<int Row>() {
    for (std::int64_t i = 0; i < size; i += width_of<float>) {
      for_each_filter_point<Row, 0, 6>(taps + i, size, [&](int column, Floats value) TENON_LAMBDA {
        store(points + (6 * Row + column) * size + i, value);
      });
    }
  });
}

/// To halve the loads, the inputs of two tiles are interleaved and broadcast together. One sum of
/// the two takes the weights as they are, and the other with neighbours swapped.
inline constexpr bool pairs_tiles = width_of<float> >= 8;

inline void pair_tiles(float* inputs, std::int64_t size) {
  constexpr std::int64_t width = width_of<float>;
  constexpr int vectors = channel_block / width;
  for (float* x = inputs; pairs_tiles && x != inputs + size; x += 2 * channel_block) {
    Floats both[2 * vectors];
    TENON_UNROLL
    for (int v = 0; v < 2 * vectors; ++v) both[v] = load(x + v * width);
    TENON_UNROLL
    for (std::int64_t v = 0; v < vectors; ++v) {
      store(x + 2 * v * width, zip<0>(both[v], both[vectors + v], float_lanes));
      store(x + (2 * v + 1) * width, zip<1>(both[v], both[vectors + v], float_lanes));
    }
  }
}

constexpr int neighbour_lane(int i) { return i ^ 1; }
template <int Tile>
constexpr int tile_lane(int i) {
  return i % 2 == Tile ? i : width_of<float> + neighbour_lane(i);
}

inline void unpair_tiles(float* totals, std::int64_t size) {
  for (float* y = totals; pairs_tiles && y != totals + size; y += 2 * width_of<float>) {
    const Floats straight = load(y);
    const Floats swapped = load(y + width_of<float>);
    store(y, shuffle<tile_lane<0>>(straight, swapped, float_lanes));
    store(y + width_of<float>, shuffle<tile_lane<1>>(straight, swapped, float_lanes));
  }
}

/// One point of a group of tiles.
TENON_INLINE void add_point(Floats* sums, const float* x, Floats weight) {
  const Floats swapped = shuffle<neighbour_lane>(weight, weight, float_lanes);
  TENON_UNROLL
  for (int tile = 0; tile < tile_group; ++tile) {
    const float* own = x + (pairs_tiles ? tile / 2 * 2 : tile) * channel_block;
    accumulate(sums[tile], pairs_tiles ? broadcast_pair(own) : Floats(*own),
               pairs_tiles && tile % 2 == 1 ? swapped : weight);
  }
}

inline constexpr std::int64_t block_taps = 9 * channel_block * width_of<float>;
inline constexpr std::int64_t block_inputs = tile_points * tile_group * channel_block;

/// `Count` points of one row, for one group of tiles and some blocks of channels. The inputs and
/// the totals begin at that row.
template <int Row, int First, int Count>
[[gnu::noinline]] void multiply_tap_row(const float* inputs, const float* taps, std::int64_t blocks,
                                        float* totals, bool resumes, std::uintptr_t ahead,
                                        std::int64_t pace) {
  constexpr std::int64_t width = width_of<float>;
  constexpr int first = First * tile_group;
  Floats sums[Count * tile_group];
  TENON_UNROLL
  for (Floats& sum : sums) sum = Floats(0.0F);
  for (std::int64_t block = 0; block < blocks; ++block) {
    const float* x = inputs + block * block_inputs + first * channel_block;
    const float* filter = taps + block * block_taps;
    for (const float* end = filter + channel_block * width; filter != end;
         x += pairs_tiles ? 2 : 1, filter += width, ahead += pace) {
      prefetch(ahead);
      if constexpr (sizeof(Floats) == line_bytes) prefetch(ahead + line_bytes);
      for_each_filter_point<Row, First, Count>(filter, channel_block * width,
                                               [&](int column, Floats weight) TENON_LAMBDA {
                                                 const int i = (column - First) * tile_group;
                                                 add_point(sums + i, x + i * channel_block, weight);
                                               });
    }
  }
  TENON_UNROLL
  for (int i = 0; i < Count * tile_group; ++i) {
    float* total = totals + (first + i) * width;
    store(total, resumes ? sums[i] + load(total) : sums[i]);
  }
}

/// Filters whose first row of points is row `Row` of the given ones'. It may use `spare` for them.
template <int Row>
const float* raise_row(const float* taps, std::int64_t blocks, float* spare) {
  constexpr std::int64_t third = block_taps / 3;
  if constexpr (Row == 0) return taps;
  if constexpr (Row == 5) return taps + 2 * third;
  for (std::int64_t block = 0; block < blocks * block_taps; block += block_taps) {
    for (std::int64_t i = block; i < block + third; i += width_of<float>) {
      store(spare + i,
            filter_at<Row>(load(taps + i), load(taps + i + third), load(taps + i + 2 * third)));
    }
  }
  return spare;
}

inline void multiply_taps(const TapProduct& product) {
  // With too few registers for a row's sums, its two passes share the first half of the transform.
  constexpr int passes = register_count == 32 ? 1 : 2;
  constexpr int together = 6 / passes;
  // The taps of this many blocks stay in the L1 cache for all passes.
  constexpr std::int64_t slice = 32 / width_of<float>;
  alignas(line_bytes) float spare[passes > 1 ? slice * block_taps : 1];
  const std::int64_t steps = product.groups * 6 * passes * channel_block;
  const std::int64_t pace = (block_taps * std::int64_t{sizeof(float)} + steps - 1) / steps;
  for (std::int64_t first = 0; first < product.blocks; first += slice) {
    const std::int64_t blocks = smaller(slice, product.blocks - first);
    const float* taps = product.taps + first * block_taps;
    std::uintptr_t ahead = address_of(taps) + slice * block_taps * sizeof(float);
    for_each_constant<0, 6>([&]<int Row>() {
      constexpr std::int64_t row = std::int64_t{6} * Row * tile_group;
      const float* filters = taps;
      if constexpr (passes > 1) filters = raise_row<Row>(taps, blocks, spare);
      for (std::int64_t group = 0; group < product.groups; ++group) {
        const float* inputs =
            product.inputs + (group * product.blocks + first) * block_inputs + row * channel_block;
        float* totals = product.totals + (group * tile_points * tile_group + row) * width_of<float>;
        for_each_constant<0, passes>([&]<int Pass>() {
          multiply_tap_row<passes == 1 ? Row : 0, Pass * together, together>(
              inputs, filters, blocks, totals, first > 0, ahead, pace);
          ahead += blocks * channel_block * pace;
        });
      }
    });
  }
  unpair_tiles(product.totals, product.groups * tile_points * tile_group * width_of<float>);
}

}  // namespace tenon::detail::kernels::simd::TENON_ISA
