#include "cpu/grid.hpp"

#include <numeric>

namespace tenon::detail::kernels::simd {
namespace {

bool is_resident(const Packing& packing) {
  return packing.bytes() / packing.source.matrices.size() <= resident_bytes;
}

/// Estimates when the last of several workers would end, in half the time of one element's sum.
std::int64_t time_for(const Grid& grid, std::int64_t rows, const Packing& packing, bool interprets,
                      std::int64_t workers) {
  const std::int64_t height = ceil_div(rows, grid.row_blocks);
  const std::int64_t width =
      ceil_div(packing.panels(), grid.panel_groups) * packing.first_column(1);
  // Fetching a task's weights takes as long as some more rows, and starting on a row as some more
  // columns.
  const std::int64_t task = (height + (is_resident(packing) ? 2 : 24)) *
                            (width + 8 + (interprets ? 2048 / packing.depth : 0));
  // Workers differ in speed, and the last one ends about half a task after the others.
  const std::int64_t half_tasks = 2 * ceil_div(grid.row_blocks * grid.panel_groups, workers) + 1;
  // A worker has probably made its own share of the rows. The rest come from other cores' caches.
  const std::int64_t foreign_rows = std::max<std::int64_t>(height - rows / workers - 1, 0);
  return half_tasks * task + 128 * foreign_rows;
}

/// Tries grids that divide evenly among the workers.
Grid shared_grid(std::int64_t rows, const Packing& packing, bool interprets, std::int64_t workers) {
  constexpr std::int64_t shortest = 6;
  const std::int64_t fewest = fewest_blocks(rows, packing);
  Grid best{};
  std::int64_t least_time = std::numeric_limits<std::int64_t>::max();
  for (std::int64_t together = 1; together < 2 * packing.panels(); together *= 2) {
    const std::int64_t groups = ceil_div(packing.panels(), together);
    for (std::int64_t unit = 4 * workers; unit > 0; unit /= 2) {
      for (const std::int64_t blocks : {round_up(fewest, unit), unit / groups}) {
        const Grid grid{std::max(fewest, std::min(blocks, rows / shortest)), groups};
        const std::int64_t time = time_for(grid, rows, packing, interprets, workers);
        if (time >= least_time) continue;
        least_time = time;
        best = grid;
      }
    }
  }
  return best;
}

}  // namespace

std::int64_t fewest_blocks(std::int64_t rows, const Packing& packing) {
  // Narrow rows need more of them to repay the start of a task.
  const std::int64_t short_block = std::clamp<std::int64_t>(3072 / packing.columns, 48, tall_block);
  return ceil_div(rows, is_resident(packing) ? short_block : tall_block);
}

Grid choose_grid(std::int64_t products, std::int64_t rows, const Packing& packing, bool interprets,
                 int threads) {
  // The batch is divided first. Each product is cut only as far as it takes to even that out.
  const std::int64_t workers = products >= 4 * std::int64_t{threads}
                                   ? 1
                                   : threads / std::gcd<std::int64_t>(threads, products);
  const std::int64_t panels = packing.panels();
  const std::int64_t quads = std::max<std::int64_t>(panels / panels_per_row, 1);
  if (workers == 1) {
    // The interpreter needs long rows to repay its dispatch.
    const std::int64_t groups = interprets ? ceil_div(packing.columns, 256) : 1;
    return {fewest_blocks(rows, packing), std::min(groups, rows == 1 ? quads : panels)};
  }
  if (rows > 1) return shared_grid(rows, packing, interprets, workers);
  // One row waits for memory, which more cores read faster than more panels at once do.
  return {1, std::min(panels, std::max<std::int64_t>(quads / workers, 1) * workers)};
}

}  // namespace tenon::detail::kernels::simd
