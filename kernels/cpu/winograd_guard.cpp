#include "cpu/winograd_guard.hpp"

#include <bit>
#include <cmath>
#include <numeric>
#include <span>

#include "portable/transpose.hpp"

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
bool sums_exactly(std::span<const float> filter) {
  double total = 0;
  float unit = HUGE_VALF;
  for (const float weight : filter) {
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

/// For each channel, the least and the largest magnitude among a filter's nine taps.
void find_extremes(const float* filter, std::int64_t channels, float* __restrict least,
                   float* __restrict largest) {
  std::fill_n(least, channels, HUGE_VALF);
  std::fill_n(largest, channels, 0.0F);
  for (std::int64_t tap = 0; tap < 9; ++tap, filter += channels) {
    for (std::int64_t c = 0; c < channels; ++c) {
      const float size = std::abs(filter[c]);
      least[c] = size < least[c] ? size : least[c];
      largest[c] = size > largest[c] ? size : largest[c];
    }
  }
}

/// The sum of `term(x)` over whole blocks. Partial sums let the compiler use vectors.
template <class Term>
double sum_of(std::span<const float> values, const Term& term) {
  std::array<double, channel_block> sums{};
  for (std::size_t first = 0; first < values.size(); first += channel_block) {
    for (std::size_t i = 0; i < channel_block; ++i) sums[i] += term(values[first + i]);
  }
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

/// Returns no tensor if the weights rule the method out.
[[gnu::noinline]] Tensor make_tables(const float* weights, const Packing& panels) {
  const std::int64_t channels = panels.depth / 9;
  const std::int64_t gains_size = round_up(channels, channel_block);
  Tensor tables =
      Tensor::uninitialised(DType::f32, {channel_block + gains_size + panels.size() / 9});
  float* gains = &tables.values<float>()[channel_block];
  std::fill_n(gains, gains_size, negligible);
  // A row for each filter of a panel. The rows are padded with zeros to whole blocks.
  std::vector<float> floors(panels.first_column(1) * gains_size);
  std::vector<float> largest(gains_size);
  double weakest_filter = HUGE_VAL;
  double least_squares = HUGE_VAL;

  for (std::int64_t panel = 0; panel < panels.panels(); ++panel) {
    const std::int64_t left = panels.first_column(panel);
    const std::int64_t width = panels.first_column(panel + 1) - left;
    for (std::int64_t f = left; f < left + width; ++f) {
      const std::span least(&floors[(f - left) * gains_size], gains_size);
      double squares = 0;
      if (f < panels.columns) {
        find_extremes(weights + f * panels.depth, channels, least.data(), largest.data());
        squares = sum_of(largest, [](double x) { return x * x; });
      }
      if (squares == 0) {
        // Columns of zeros, whether filters or padding, have no error. They pass with the others.
        std::fill_n(least.begin(), channels, 1.0F);
        continue;
      }
      const bool is_in_range =
          squares >= least_weight * least_weight && squares <= largest_weight * largest_weight;
      if (!is_in_range || sums_exactly(std::span(weights + f * panels.depth, panels.depth))) {
        return {};
      }
      const auto scale = static_cast<float>(1 / std::sqrt(squares));
      for (std::int64_t c = 0; c < channels; ++c) {
        const float gain = largest[c] * scale * (largest[c] * scale);
        const float floor = least[c] * scale;
        gains[c] = gain > gains[c] ? gain : gains[c];
        least[c] = floor > negligible ? floor : 0;
      }
      least_squares = std::min(least_squares, squares);
      weakest_filter = std::min(weakest_filter, sum_of(least, [](double x) { return x; }));
    }
    constexpr std::int64_t bytes = sizeof(float);
    transpose<bytes>(reinterpret_cast<const std::byte*>(floors.data()), gains_size * bytes,
                     reinterpret_cast<std::byte*>(gains + gains_size + left * channels),
                     width * bytes, channels, width);
  }
  // Squares that underflow are lost, so a tile must have far more energy than they could hold. Its
  // products with the smallest filter must stay well above the subnormal numbers too.
  tables.values<float>()[0] = static_cast<float>(std::max(1e-32, 1e-68 / least_squares));

  // In a tile of ones, a core has a norm of 2 and the whole tile one of 6. A filter that barely
  // passes there, as a pruned one may, would send most real tiles to the definition as well.
  constexpr double margin = 4;
  double energy = 0;
  for (std::int64_t c = 0; c < channels; ++c) energy += gains[c];
  return 2 * weakest_filter * most_leverage >= margin * 6 * std::sqrt(energy) ? tables : Tensor();
}

}  // namespace

WinogradGuard::WinogradGuard(const Address& weights, const Packing& panels, const InnerLoops& inner,
                             PackingCache& cache)
    : inner_(inner),
      channels_(panels.depth / 9),
      tables_(cache.shared(weights, panels, PackedForm::winograd_guard, [&](const std::byte* taps) {
        return make_tables(reinterpret_cast<const float*>(taps), panels);
      })) {}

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
