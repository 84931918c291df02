#pragma once

#include <cstdint>
#include <vector>

namespace tenon::detail {

/// What a position beyond the ends of an axis means.
enum class Boundary : std::uint8_t {
  /// A negative one counts from the end, and any other is an error.
  checked,
  /// It is an error.
  strict,
  /// Reading there gives zero, and what is added there is dropped.
  zero,
  /// It is the nearer end.
  clamp,
  /// The axis is periodic.
  wrap,
  /// It is mirrored in the first or last element, so -1 is 1.
  reflect
};

/// One for each axis.
using Boundaries = std::vector<Boundary>;

}  // namespace tenon::detail
