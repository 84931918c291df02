#include "ordering.hpp"

#include <algorithm>
#include <tuple>

namespace tenon::test {
namespace {

/// Orders elements so that the winner is the least: by NaN, by value, by the bits of an integer
/// that is too large for a double, and last by position.
using Key = std::tuple<int, double, std::uint64_t, std::int64_t>;

struct Contender {
  Key best;
  Key worst;
  std::int64_t position;
};

std::vector<Contender> contenders_in(std::span<const Interval> row, Extreme extreme,
                                     bool nan_wins) {
  std::vector<Contender> all;
  for (const Interval& x : row) {
    const std::int64_t position = std::ssize(all);
    std::vector<Key> keys;
    const auto add = [&](double value) {
      const bool flips = extreme == Extreme::greatest;
      keys.emplace_back(0, flips ? -value : value, flips ? ~x.bits : x.bits, position);
    };
    if (x.has_finite()) {
      add(x.low);
      add(x.high);
    }
    if (x.has_plus_infinity) add(HUGE_VAL);
    if (x.has_minus_infinity) add(-HUGE_VAL);
    if (x.has_nan) keys.emplace_back(nan_wins ? -1 : 1, 0, 0, position);
    all.push_back({std::ranges::min(keys), std::ranges::max(keys), position});
  }
  return all;
}

}  // namespace

std::vector<std::int64_t> possible_winners(std::span<const Interval> row, Extreme extreme) {
  if (row.empty()) return {};
  const std::vector<Contender> all = contenders_in(row, extreme, true);
  const Key to_beat = std::ranges::min(all, {}, &Contender::worst).worst;
  std::vector<std::int64_t> winners;
  for (const Contender& each : all) {
    if (each.best <= to_beat) winners.push_back(each.position);
  }
  return winners;
}

Intervals sorted_positions(std::span<const Interval> row, Extreme first) {
  std::vector<Contender> all = contenders_in(row, first, first == Extreme::greatest);
  std::ranges::sort(all, {}, &Contender::best);
  Intervals positions;
  // Within a run of overlapping intervals, any element may take any place.
  for (std::size_t next = 0; next < all.size();) {
    Interval run;
    for (Key worst = all[next].worst; next < all.size() && all[next].best <= worst; ++next) {
      worst = std::max(worst, all[next].worst);
      run = hull(run, Interval::of_integer(all[next].position));
    }
    positions.resize(next, run);
  }
  return positions;
}

}  // namespace tenon::test
