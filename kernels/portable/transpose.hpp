#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace tenon::detail::kernels {

/// Transposes a square of elements that is 16 bytes wide, the width that every processor has.
template <int Bytes>
[[gnu::always_inline]] inline void transpose_square(const std::byte* from, std::int64_t from_stride,
                                                    std::byte* to, std::int64_t to_stride) {
  constexpr int side = 16 / Bytes;
  using Words = std::uint32_t __attribute__((vector_size(16)));
  Words lines[side];
  for (int i = 0; i < side; ++i) std::memcpy(&lines[i], from + i * from_stride, sizeof(Words));
  if constexpr (Bytes == 4) {
    for (int i = 0; i < side; i += 2) {
      const Words low = __builtin_shufflevector(lines[i], lines[i + 1], 0, 4, 1, 5);
      lines[i + 1] = __builtin_shufflevector(lines[i], lines[i + 1], 2, 6, 3, 7);
      lines[i] = low;
    }
  }
  for (int i = 0; i < side / 2; ++i) {
    const Words low = __builtin_shufflevector(lines[i], lines[i + side / 2], 0, 1, 4, 5);
    const Words high = __builtin_shufflevector(lines[i], lines[i + side / 2], 2, 3, 6, 7);
    std::memcpy(to + to_stride * 2 * i, &low, sizeof low);
    std::memcpy(to + to_stride * (2 * i + 1), &high, sizeof high);
  }
}

/// From a matrix whose columns are contiguous to one whose rows are. Strides count bytes.
template <int Bytes>
void transpose(const std::byte* from, std::int64_t column_stride, std::byte* to,
               std::int64_t row_stride, std::int64_t rows, std::int64_t columns) {
  constexpr std::int64_t side = 16 / Bytes;
  const std::int64_t square_rows = rows / side * side;
  const std::int64_t square_columns = columns / side * side;
  const auto source = [&](std::int64_t i, std::int64_t j) {
    return from + j * column_stride + i * Bytes;
  };
  const auto target = [&](std::int64_t i, std::int64_t j) {
    return to + i * row_stride + j * Bytes;
  };
  // Each cache line of the target is written at one go.
  for (std::int64_t left = 0; left < square_columns; left += 4 * side) {
    const std::int64_t right = std::min(left + 4 * side, square_columns);
    for (std::int64_t i = 0; i < square_rows; i += side) {
      for (std::int64_t j = left; j < right; j += side) {
        transpose_square<Bytes>(source(i, j), column_stride, target(i, j), row_stride);
      }
    }
  }
  for (std::int64_t i = square_columns < columns ? 0 : square_rows; i < rows; ++i) {
    for (std::int64_t j = i < square_rows ? square_columns : 0; j < columns; ++j) {
      std::memcpy(target(i, j), source(i, j), Bytes);
    }
  }
}

}  // namespace tenon::detail::kernels
