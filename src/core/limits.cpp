#include "core/limits.hpp"

#include <algorithm>

namespace tenon::detail {

void check_limit(const Limits& limits, Limit limit, std::int64_t needed) {
  if (needed <= limits.*limit) return;
  const auto is_it = [&](const auto& named) { return named.second == limit; };
  fail("the limit on ", std::ranges::find_if(limit_names, is_it)->first, " is ", limits.*limit,
       ", and this needs at least ", needed);
}

void check_extent(const Limits& limits, const Shape& shape) {
  if (!shape.has_rank()) return;
  check_limit(limits, &Limits::rank, shape.rank());
  constexpr std::int64_t largest = std::int64_t{1} << 48;
  std::int64_t extent = 1;
  for (const Dim& dim : shape) {
    if (!dim.known() || dim.is(0)) continue;
    require(!__builtin_mul_overflow(extent, dim.size(), &extent) && extent <= largest, "shape ",
            shape, " is too large");
  }
}

}  // namespace tenon::detail
