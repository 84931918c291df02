#pragma once

/// Which of some numbers is the largest, and in what order they come. Where their intervals
/// overlap, rounding decides, and so each answer is allowed.

#include <span>

#include "interval.hpp"

namespace tenon::test {

enum class Extreme : std::uint8_t { least, greatest };

/// The positions that may be that of the first NaN, or else of the first extreme.
std::vector<std::int64_t> possible_winners(std::span<const Interval> row, Extreme extreme);

/// The positions that a stable sort gives, with NaN as the largest value.
Intervals sorted_positions(std::span<const Interval> row, Extreme first);

}  // namespace tenon::test
