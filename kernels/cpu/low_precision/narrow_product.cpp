/// A product with a narrow matrix takes one of three ways:
///
/// - If it may round its activations, it does so once, and multiplies bytes.
/// - Otherwise a few rows each widen the weights in registers, at the pace of memory.
/// - More rows share a panel that is widened once, and use the micro-kernel for f32.

#include "cpu/epilogue.hpp"
#include "cpu/host_kernels.hpp"
#include "cpu/low_precision/integer_sets.hpp"
#include "cpu/low_precision/narrow_loops.hpp"
#include "cpu/rows.hpp"
#include "cpu/slices.hpp"
#include "portable/narrow_matrix.hpp"

namespace tenon::detail {
namespace kernels::simd {

TENON_BY_SET(NarrowLoops, narrow_loops);

namespace {

/// What the three ways share. A task is a block of rows times a group of columns.
class NarrowTasks {
 public:
  /// Blocks are multiples of `row_unit`, and groups of `column_unit`.
  NarrowTasks(const NarrowProductCall& call, std::int64_t row_unit, std::int64_t column_unit,
              const Target& target, Scratch& scratch)
      : layout(call.layout),
        loops(narrow_loops.of(target)),
        rows(call.y.shape[0]),
        team(target.workers.for_cost(checked_multiply(layout.panels * layout.depth, rows + 2))),
        x_(call.x.address),
        weights_(call.weights.address),
        epilogue_(call.y, std::nullopt, call.epilogue, target.loops, team, scratch) {
    constexpr std::int64_t tallest = 256;
    // The interpreter needs long rows to repay its dispatch.
    const std::int64_t widest = epilogue_.has_rest() && rows > 1 ? 256 : layout.columns;
    height = round_up(ceil_div(rows, ceil_div(rows, tallest)), row_unit);
    const std::int64_t wanted =
        ceil_div(team.count() == 1 ? 1 : std::int64_t{4} * team.count(), ceil_div(rows, height));
    width_ = round_up(std::min(widest, ceil_div(layout.columns, wanted)), column_unit);
  }

  /// Calls `multiply(top, rows, columns, output, worker)` for each task.
  void run(const Frame& frame, const auto& multiply) const {
    const std::int64_t groups = ceil_div(layout.columns, width_);
    team.parallel_for(ceil_div(rows, height) * groups, [&](std::int64_t task, int worker) {
      const std::int64_t top = task / groups * height;
      const std::int64_t left = task % groups * width_;
      const std::int64_t count = std::min(height, rows - top);
      const NarrowColumns columns{layout, frame.at(weights_), left,
                                  std::min(width_, layout.columns - left)};
      multiply(top, count, columns, epilogue_.output(frame, top, left), worker);
      epilogue_.run_rest(frame, top, count, left, columns.count, worker);
    });
  }

  const float* row(const Frame& frame, std::int64_t i) const {
    return frame.at<const float>(x_) + i * layout.depth;
  }

  std::int64_t padded_depth() const { return layout.blocks * layout.block_size; }
  /// The row itself if it is whole blocks, and otherwise a copy in `room` that ends in zeros.
  const float* padded_row(const Frame& frame, std::int64_t i, float* room) const {
    if (layout.depth == padded_depth()) return row(frame, i);
    std::fill(std::copy_n(row(frame, i), layout.depth, room), room + padded_depth(), 0.0F);
    return room;
  }

  NarrowLayout layout;
  const NarrowLoops& loops;
  std::int64_t rows;
  Workers team;
  /// Of a block.
  std::int64_t height = 0;

 private:
  Address x_;
  Address weights_;
  Epilogue<float> epilogue_;
  std::int64_t width_ = 0;
};

Output<float> moved(Output<float> output, std::int64_t rows, std::int64_t columns) {
  output.y += rows * output.stride + columns;
  if (output.residual != nullptr) output.residual += rows * output.stride + columns;
  if (output.bias != nullptr) output.bias += columns;
  return output;
}

Step rounded_product(const NarrowProductCall& call, const Target& target, Scratch& scratch) {
  const std::int64_t tile = narrow_loops.of(target).tile_rows;
  const NarrowTasks tasks(call, tile, 2 * NarrowLayout::panel_width, target, scratch);
  const std::int64_t strips =
      tasks.padded_depth() / std::min(call.layout.block_size, RoundedStrip::longest);
  return [=,
          rounded = scratch.allocate(
              checked_multiply(tasks.rows, strips * std::int64_t{sizeof(RoundedStrip)})),
          rounders = tasks.team.for_cost(call.x.size()),
          rooms = PerWorker<float>(scratch, tasks.team, tasks.padded_depth())](const Frame& frame) {
    auto* x = frame.at<RoundedStrip>(rounded);
    rounders.parallel_ranges(
        tasks.rows, tasks.layout.depth, [&](std::int64_t first, std::int64_t last, int worker) {
          for (std::int64_t i = first; i < last; ++i) {
            const std::int64_t top = i / tile * tile;
            tasks.loops.round_row(tasks.padded_row(frame, i, rooms.at(frame, worker)), tasks.layout,
                                  x + top * strips + (i - top), std::min(tile, tasks.rows - top));
          }
        });
    tasks.run(frame, [&](std::int64_t top, std::int64_t rows, const NarrowColumns& b,
                         const Output<float>& y, int /*worker*/) {
      tasks.loops.multiply_rounded(x + top * strips, rows, b, y);
    });
  };
}

Step product_by_rows(const NarrowProductCall& call, const Target& target, Scratch& scratch) {
  const NarrowTasks tasks(call, 1, NarrowLayout::panel_width, target, scratch);
  return
      [=, rooms = PerWorker<float>(scratch, tasks.team, tasks.padded_depth())](const Frame& frame) {
        tasks.run(frame, [&](std::int64_t top, std::int64_t rows, const NarrowColumns& b,
                             const Output<float>& y, int worker) {
          // Later rows find this many columns still in cache.
          const std::int64_t step = rows == 1 ? b.count : 4 * NarrowLayout::panel_width;
          for (std::int64_t left = 0; left < b.count; left += step) {
            for (std::int64_t i = 0; i < rows; ++i) {
              tasks.loops.multiply_row(
                  tasks.padded_row(frame, top + i, rooms.at(frame, worker)),
                  {b.layout, b.matrix, b.first + left, std::min(step, b.count - left)},
                  moved(y, i, left));
            }
          }
        });
      };
}

Step widened_product(const NarrowProductCall& call, const Target& target, Scratch& scratch) {
  const std::int64_t vector = target.inner.f32.width;
  const std::int64_t step = vector * target.inner.panel_vectors;
  const std::int64_t depth = call.layout.depth;
  const NarrowTasks tasks(call, 1, step, target, scratch);
  return [=, panels = PerWorker<float>(scratch, tasks.team, tasks.padded_depth() * step),
          sliced = SlicedProduct<float>(cut_depth(1, depth), tasks.height * step, target.inner.f32,
                                        tasks.team, scratch)](const Frame& frame) {
    tasks.run(frame, [&](std::int64_t top, std::int64_t rows, const NarrowColumns& b,
                         const Output<float>& y, int worker) {
      const IndirectionShape indirection = evenly_spaced(rows, depth);
      const float* starts[most_tile_rows];
      for (std::int64_t i = 0; i < indirection.rows; ++i) starts[i] = tasks.row(frame, top + i);
      float* panel = panels.at(frame, worker);
      for (std::int64_t left = 0; left < b.count; left += step) {
        const std::int64_t columns = std::min(step, b.count - left);
        const std::int64_t width = round_up(columns, vector);
        tasks.loops.widen({b.layout, b.matrix, b.first + left, columns}, panel, width);
        sliced.run({.starts = starts,
                    .step = 1,
                    .rows = rows,
                    .indirection = indirection,
                    .columns = columns,
                    .panel = panel,
                    .upcoming = {reinterpret_cast<std::uintptr_t>(panel), 0},
                    .output = moved(y, 0, left)},
                   width, panel + depth * width, frame, worker);
      }
    });
  };
}

[[gnu::cold]] Step prepare_narrow(const NarrowProductCall& call, const Target& target,
                                  Scratch& scratch) {
  const bool has_codes = call.layout.bits < 16;
  if (has_codes && (call.may_round || target.low_precision.round_activations))
    return rounded_product(call, target, scratch);
  const std::int64_t few_rows = has_codes ? 2 : 4;
  return (call.y.shape[0] <= few_rows ? product_by_rows : widened_product)(call, target, scratch);
}

}  // namespace
}  // namespace kernels::simd

constinit const HostKernels<NarrowProductCall> NarrowProductCall::host_kernels{
    kernels::portable::prepare, kernels::simd::prepare_narrow};

}  // namespace tenon::detail
