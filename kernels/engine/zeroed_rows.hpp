#pragma once

#include <cstdint>

namespace tenon::detail {

/// Which rows of a softmax are zeros, where the plain formula gives NaN.
enum class ZeroedRows : std::uint8_t {
  /// Those in which every score is -infinity, as for a query that sees no key.
  blind,
  none,
  /// All that would be NaN.
  nan
};

}  // namespace tenon::detail
