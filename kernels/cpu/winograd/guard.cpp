#include "cpu/winograd/guard.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <numeric>

namespace tenon::detail::kernels::simd {
namespace {

/// Beyond this, the transforms could overflow on inputs whose squares do not.
constexpr double largest_weight = 1e12;
/// Below this, the products of ordinary inputs come near underflow.
constexpr double least_weight = 1e-32;
/// Factors below this are rounded in the safe direction, since subnormal numbers are slow.
constexpr float negligible = 1e-20F;

/// Whether the definition sums these weights without rounding, as it does small integers or halves.
/// It is then exact on small integers, and the method's divisions by 6 and 24 are not.
bool sums_exactly(const float* filter, std::int64_t count, std::int64_t stride) {
  double total = 0;
  float unit = HUGE_VALF;
  for (std::int64_t i = 0; i < count; ++i) {
    const float weight = filter[i * stride];
    if (weight == 0) continue;
    // Clearing the lowest set bit of the significand leaves a difference of just that bit.
    const float size = std::abs(weight);
    const auto bits = std::bit_cast<std::uint32_t>(size);
    const bool is_power_of_two = (bits & 0x7fffffU) == 0;
    unit = std::min(unit, is_power_of_two ? size : size - std::bit_cast<float>(bits & (bits - 1)));
    total += size;
    if (!(total <= 0x1p24 * unit)) return false;
  }
  return true;
}

/// One for each filter of the widest panel.
template <class T>
using ByFilter = std::array<T, 64>;

/// For each filter of a panel, the magnitude of the tap that `prefers` to the other eight.
template <class Prefers>
void find_extremes(const float* taps, std::int64_t tap_stride, std::int64_t width, float start,
                   Prefers prefers, float* __restrict extremes) {
  for (std::int64_t f = 0; f < width; ++f) {
    float extreme = start;
#pragma GCC unroll 9
    for (std::int64_t tap = 0; tap < 9; ++tap) {
      const float size = std::abs(taps[tap * tap_stride + f]);
      extreme = prefers(size, extreme) ? size : extreme;
    }
    extremes[f] = extreme;
  }
}

}  // namespace

/// A note has the least energy and the weakest filter's sum, and then the gains as the tables do.
void GuardTables::measure(const float* taps, std::int64_t panel, float* tables,
                          float* notes) const {
  const std::int64_t left = panels.first_column(panel);
  const std::int64_t width = panels.first_column(panel + 1) - left;
  taps += left * panels.depth;
  const auto taps_of = [&](std::int64_t c) {
    return taps + (9 * c - 8 * (c % channel_run)) * width;
  };
  // These hold the largest magnitudes at first.
  float* floors = tables + head_size + left * channels;
  float* note = notes + panel * head_size;

  ByFilter<double> squares{};
  for (std::int64_t c = 0; c < channels; ++c) {
    float* largest = floors + c * width;
    find_extremes(taps_of(c), channel_run * width, width, 0, std::greater(), largest);
    for (std::int64_t f = 0; f < width; ++f) squares[f] += double{largest[f]} * largest[f];
  }

  ByFilter<float> scales{};
  // Columns of zeros, whether filters or padding, have no error. They pass with the others.
  ByFilter<float> passes{};
  double least_squares = HUGE_VAL;
  for (std::int64_t f = 0; f < width; ++f) {
    passes[f] = squares[f] == 0 ? 1 : 0;
    if (squares[f] == 0) continue;
    const bool is_in_range =
        squares[f] >= least_weight * least_weight && squares[f] <= largest_weight * largest_weight;
    if (!is_in_range || sums_exactly(taps + f, panels.depth, width)) {
      std::fill_n(note, head_size, HUGE_VALF);
      return;
    }
    scales[f] = static_cast<float>(1 / std::sqrt(squares[f]));
    least_squares = std::min(least_squares, squares[f]);
  }

  ByFilter<float> sums{};
  for (std::int64_t c = 0; c < channels; ++c, floors += width) {
    ByFilter<float> least;  // NOLINT(*-member-init)
    find_extremes(taps_of(c), channel_run * width, width, HUGE_VALF, std::less(), least.data());
    // Numbers of one sign are ordered as their bits are, and a maximum of integers vectorises.
    std::int32_t peak = 0;
    for (std::int64_t f = 0; f < width; ++f) {
      peak = std::max(peak, std::bit_cast<std::int32_t>(floors[f] * scales[f]));
      const float floor = least[f] * scales[f];
      floors[f] = (floor > negligible ? floor : 0) + passes[f];
      sums[f] += floors[f];
    }
    note[channel_block + c] = std::bit_cast<float>(peak) * std::bit_cast<float>(peak);
  }
  // Squares that underflow are lost, so a tile must have far more energy than they could hold. Its
  // products with the smallest filter must stay well above the subnormal numbers too.
  note[0] = static_cast<float>(std::max(1e-32, 1e-68 / least_squares));
  note[1] = *std::min_element(sums.begin(), sums.begin() + width);
}

bool GuardTables::finish(const float* notes, float* tables) const {
  std::fill_n(tables, head_size, negligible);
  float* gains = tables + channel_block;
  float least_energy = 0;
  float weakest_filter = HUGE_VALF;
  for (const float* note = notes; note != notes + notes_size(); note += head_size) {
    least_energy = std::max(least_energy, note[0]);
    weakest_filter = std::min(weakest_filter, note[1]);
    for (std::int64_t c = 0; c < channels; ++c)
      gains[c] = std::max(gains[c], note[channel_block + c]);
  }
  // In a tile of ones, a core has a norm of 2 and the whole tile one of 6. A filter that barely
  // passes there, as a pruned one may, would send most real tiles to the definition as well.
  constexpr double margin = 4;
  const double energy = std::accumulate(gains, gains + channels, 0.0);
  const bool is_allowed = least_energy < HUGE_VALF &&
                          2 * weakest_filter * most_leverage >= margin * 6 * std::sqrt(energy);
  tables[0] = is_allowed ? least_energy : HUGE_VALF;
  return is_allowed;
}

/// The bounds only grow with each channel, and the first few are usually enough.
bool WinogradGuard::check(const Tiles& tiles, std::int64_t first_filter, std::int64_t width,
                          float* bounds) const {
  const float* floors =
      channel_gains() + round_up(channels_, channel_block) + first_filter * channels_;
  for (std::int64_t done = 0; done < channels_;) {
    const std::int64_t more = std::min(std::max(done, channel_block), channels_ - done);
    inner_.f32.multiply({.starts = tiles.least_cores,
                         .step = 1,
                         .skip = done,
                         .segments = 1,
                         .segment_length = more,
                         .rows = tiles.count,
                         .columns = width,
                         .panel = floors + done * width,
                         .resumes = done > 0,
                         .upcoming = {reinterpret_cast<std::uintptr_t>(floors), 0},
                         .output = {bounds, width}});
    done += more;
    if (inner_.winograd.all_reach(bounds, tiles.count, width, tiles.thresholds)) return true;
  }
  return false;
}

}  // namespace tenon::detail::kernels::simd
