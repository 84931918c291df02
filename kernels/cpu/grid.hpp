#pragma once

/// Cuts a product into tasks: blocks of its rows, times groups of the panels of its weights. A
/// worker takes neighbouring tasks, which share their rows.

#include "cpu/packing.hpp"

namespace tenon::detail::kernels::simd {

/// Weights up to this size stay in the L2 cache from one task to the next.
inline constexpr std::int64_t resident_bytes = 400'000;
/// The most rows in a task.
inline constexpr std::int64_t tall_block = 256;

struct Grid {
  std::int64_t row_blocks;
  std::int64_t panel_groups;
};

/// Small weights stay in cache while short blocks of rows pass by. Large ones are read only once,
/// a panel at a time, against a tall block of rows.
[[gnu::cold]] std::int64_t fewest_blocks(std::int64_t rows, const Packing& packing);

/// For each of a batch of products. It `interprets` if some of its epilogue is not in registers.
[[gnu::cold]] Grid choose_grid(std::int64_t products, std::int64_t rows, const Packing& packing,
                               bool interprets, int threads);

}  // namespace tenon::detail::kernels::simd
