#pragma once

/// A product is computed in slices of its depth, which is the axis that it sums over. A slice of
/// the weights stays in cache while the rows pass over it, and its sums are short enough to be
/// accurate.

#include <vector>

#include "cpu/inner_loops.hpp"
#include "engine/long_sums.hpp"
#include "portable/workers.hpp"

namespace tenon::detail::kernels::simd {

/// Some whole segments of a row, or part of one.
struct Slice {
  std::int64_t first_segment;
  std::int64_t segments;
  std::int64_t skip;
  std::int64_t length;
};

/// Slices of about equal size, none longer than `longest_run`.
[[gnu::cold]] std::vector<Slice> cut_depth(std::int64_t segments, std::int64_t length);

/// The micro-kernel adds each slice's sums to the output. Where the slices themselves are many,
/// this moves the output into totals in double precision every so often.
class SliceTotals {
 public:
  SliceTotals() = default;
  /// For blocks of at most `size` sums, over at most `slices` slices.
  SliceTotals(std::int64_t slices, std::int64_t size, const Workers& workers, Scratch& scratch)
      : totals_(scratch, workers, slices > 2 * period ? size : 0) {}

  /// To be called when `done` of `count` slices are in the block. With the last, it is complete.
  template <class T>
  void after(std::int64_t done, std::int64_t count, const SumBlock<T>& block, const Frame& frame,
             int worker) const {
    if (count <= 2 * period || (done % period != 0 && done != count)) return;
    block.carry(totals_.at(frame, worker), (done - 1) / period, ceil_div(count, period));
  }

 private:
  static constexpr std::int64_t period = 16;

  PerWorker<double> totals_;
};

/// Runs the micro-kernel over each slice of a panel.
template <class T>
class SlicedProduct {
 public:
  /// No block will have more than `size` sums.
  SlicedProduct(std::vector<Slice> slices, std::int64_t size, const RealLoops<T>& loops,
                const Workers& workers, Scratch& scratch);

  /// `block` lacks only what a slice says. Its panel is `width` elements wide, and holds the slices
  /// in their order. Each slice prefetches the weights that follow it, as far as `weights_end`, and
  /// one that reaches that point prefetches the block's `upcoming`.
  ///
  /// It is inlined, since a call would copy the block in vectors just after its fields were stored
  /// one by one. That stalls the processor for as long as a small product takes.
  [[gnu::always_inline]] void run(ProductBlock<T>&& block, std::int64_t width, const T* weights_end,
                                  const Frame& frame, int worker) const {
    const T* const* starts = block.starts;
    const auto [later_address, later_bytes] = block.upcoming;
    const T* residual = block.output.residual;
    const bool clamps = block.output.clamps;
    const bool is_cold = block.is_cold;
    const std::int64_t last = std::ssize(slices_) - 1;
    for (std::int64_t i = 0;; ++i) {
      const Slice& slice = slices_[i];
      const std::int64_t size = slice.segments * slice.length * width;
      const T* next = block.panel + size;
      block.starts = starts + slice.first_segment * block.indirection.rows;
      block.skip = slice.skip;
      block.segments = slice.segments;
      block.segment_length = slice.length;
      block.resumes = i > 0;
      block.is_cold = is_cold && (i == 0 || i == last);
      block.upcoming = next >= weights_end
                           ? Upcoming{later_address, later_bytes}
                           : Upcoming{reinterpret_cast<std::uintptr_t>(next),
                                      std::min(size, weights_end - next) * std::int64_t{sizeof(T)}};
      block.output.residual = i == last ? residual : nullptr;
      block.output.clamps = i == last && clamps;
      multiply_(block);
      if (i == last) return;
      block.panel = next;
      // The last slice applies the epilogue, so the totals must be back in the output before it.
      const SumBlock<T> sums{block.output.y, block.rows, block.columns, block.output.stride};
      totals_.after(i + 1, last, sums, frame, worker);
    }
  }

 private:
  std::vector<Slice> slices_;
  void (*multiply_)(const ProductBlock<T>&);
  SliceTotals totals_;
};

}  // namespace tenon::detail::kernels::simd
