#pragma once

/// The error of a running sum grows with its length: a million floats lose two digits or more. So
/// kernels add a short run of terms at a time, starting each from zero, and then add up the runs.

#include <cstdint>

namespace tenon::detail {

/// The most terms that a kernel adds one after another in single precision.
inline constexpr std::int64_t longest_run = 256;

/// A matrix of sums that a kernel is adding to.
template <class T>
struct SumBlock {
  T* sums;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t row_stride = columns;

  /// To be called after each of `count` runs. It moves the sums into the dense matrix `totals`, and
  /// zeroes them for the next run. After the last run it moves the totals back instead.
  [[gnu::noinline]] void carry(double* totals, std::int64_t run, std::int64_t count) const {
    if (count == 1) return;
    for (std::int64_t i = 0; i < rows; ++i, totals += columns) {
      T* row = sums + i * row_stride;
      for (std::int64_t j = 0; j < columns; ++j) {
        totals[j] = (run == 0 ? 0 : totals[j]) + row[j];
        row[j] = run + 1 == count ? static_cast<T>(totals[j]) : 0;
      }
    }
  }
};

}  // namespace tenon::detail
