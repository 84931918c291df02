#pragma once

#include <tenon/op/math.hpp>

namespace tenon::detail {

/// The weight of a sample at a distance from 0 to 2, in Keys's cubic interpolation.
template <class T>
T cubic_weight(const T& distance, double a) {
  const T& d = distance;
  return math::where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4));
}

}  // namespace tenon::detail
