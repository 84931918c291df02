#pragma once

/// A product is computed in slices of its depth, which is the axis that it sums over, so that its
/// sums are short enough to be accurate. A *chain* is a few slices whose weights stay in the L2
/// cache while the rows pass over them. Each tile of rows takes a whole chain at once, so that it
/// reads long runs of its input, and finds its partial sums still in cache.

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
[[gnu::cold]] RecycledVector<Slice> cut_depth(std::int64_t segments, std::int64_t length);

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

  /// The most slices that may be in the block when `after` is next called, or `count + 1` if it
  /// has nothing more to do.
  static std::int64_t next_stop(std::int64_t done, std::int64_t count) {
    if (count <= 2 * period || done == count) return count + 1;
    return std::min((done / period + 1) * period, count);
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
  SlicedProduct(RecycledVector<Slice> slices, std::int64_t size, const RealLoops<T>& loops,
                const Workers& workers, Scratch& scratch);

  /// `block` lacks only what a slice says. Its panel is `width` elements wide, and holds the slices
  /// in their order. Each chain prefetches the weights that follow it, as far as `weights_end`, and
  /// one that reaches that point prefetches the block's `upcoming`.
  ///
  /// It is inlined, since a call would copy the block in vectors just after its fields were stored
  /// one by one. That stalls the processor for as long as a small product takes.
  [[gnu::always_inline]] void run(ProductBlock<T>&& block, std::int64_t width, const T* weights_end,
                                  const Frame& frame, int worker) const {
    if (slices_.size() > 1) return run_chains(block, width, weights_end, frame, worker);
    block.segments = slices_[0].segments;
    block.segment_length = slices_[0].length;
    const T* end = block.panel + block.segments * block.segment_length * width;
    if (end < weights_end) block.upcoming = weights_after(block.panel, end, weights_end);
    multiply_(block);
  }

 private:
  /// As many weights again as lie from `begin` to `end`, if there are so many.
  static Upcoming weights_after(const T* begin, const T* end, const T* weights_end) {
    return {reinterpret_cast<std::uintptr_t>(end),
            std::min(end - begin, weights_end - end) * std::int64_t{sizeof(T)}};
  }

  void run_chains(ProductBlock<T>& block, std::int64_t width, const T* weights_end,
                  const Frame& frame, int worker) const;

  RecycledVector<Slice> slices_;
  void (*multiply_)(const ProductBlock<T>&);
  SliceTotals totals_;
};

}  // namespace tenon::detail::kernels::simd
