#pragma once

/// The table of a packed sequence, which `tenon/ops/values/sequences.hpp` describes.

#include <algorithm>

#include "ops/values/raw_tensor.hpp"

namespace tenon::detail {

struct TableRow {
  std::int64_t start = 0;
  std::int64_t rank = 0;
  std::array<std::int64_t, max_rank> sizes{};

  static TableRow of(std::int64_t start, const Ints& shape) {
    TableRow row{start, shape.size()};
    std::ranges::copy(shape, row.sizes.begin());
    return row;
  }

  // A table may come from a caller, so these check it.

  Ints shape() const {
    require(rank >= 0 && rank <= max_rank, "the table of a sequence has a rank of ", rank);
    return Ints::from(std::span(sizes).first(rank));
  }
  std::int64_t size() const {
    std::int64_t count = 1;
    for (const std::int64_t each : shape()) {
      require(each >= 0, "the table of a sequence has a size of ", each);
      count = checked_multiply(count, each);
    }
    return count;
  }
  /// Returns `size()`, and throws unless the tensor lies within so many elements.
  std::int64_t size_within(std::int64_t elements) const {
    const std::int64_t count = size();
    require(start >= 0 && count <= elements - start,
            "the table of a sequence does not fit its elements");
    return count;
  }
};

/// The signatures spell this out.
inline constexpr std::int64_t table_width = sizeof(TableRow) / sizeof(std::int64_t);
static_assert(table_width == 18);

inline std::span<TableRow> rows_of(const RawTensor& table) {
  return {static_cast<TableRow*>(table.data),
          static_cast<std::size_t>(product(*table.shape) / table_width)};
}

}  // namespace tenon::detail
