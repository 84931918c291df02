#include "cpu/slices.hpp"

#include <array>
#include <memory>

namespace tenon::detail::kernels::simd {
namespace {

constexpr std::int64_t longest_chain = 8;
/// The weights of one chain and of the next, which it prefetches, share the L2 cache with the rows.
constexpr std::int64_t chain_bytes = 128 << 10;

/// Room for a block, left uninitialised: clearing a chain of them would slow small products.
template <class T>
union BlockRoom {
  BlockRoom() {}  // NOLINT(*-use-equals-default,*-member-init)
  ProductBlock<T> block;
};

/// The number of slices in each chain, where a step of the depth has `row_bytes` of weights.
std::int64_t chain_length(std::int64_t slices, std::int64_t rows, std::int64_t row_bytes) {
  // A single tile takes its slices in order anyway, and is better off prefetching less far ahead.
  if (rows <= most_tile_rows) return 1;
  const std::int64_t most =
      std::clamp<std::int64_t>(chain_bytes / (longest_run * row_bytes), 1, longest_chain);
  return ceil_div(slices, ceil_div(slices, most));
}

}  // namespace

RecycledVector<Slice> cut_depth(std::int64_t segments, std::int64_t length) {
  RecycledVector<Slice> slices;
  const std::int64_t part = ceil_div(length, ceil_div(length, longest_run));
  const std::int64_t together =
      ceil_div(segments, ceil_div(segments, std::max<std::int64_t>(1, longest_run / length)));
  for (std::int64_t segment = 0; segment < segments; segment += together) {
    for (std::int64_t skip = 0; skip < length; skip += part) {
      slices.push_back(
          {segment, std::min(together, segments - segment), skip, std::min(part, length - skip)});
    }
  }
  return slices;
}

template <class T>
SlicedProduct<T>::SlicedProduct(RecycledVector<Slice> slices, std::int64_t size,
                                const RealLoops<T>& loops, const Workers& workers, Scratch& scratch)
    : slices_(std::move(slices)),
      multiply_(loops.multiply),
      totals_(std::ssize(slices_), size, workers, scratch) {}

template <class T>
void SlicedProduct<T>::run_chains(ProductBlock<T>& block, std::int64_t width, const T* weights_end,
                                  const Frame& frame, int worker) const {
  const T* const* starts = block.starts;
  const T* panel = block.panel;
  const auto [later_address, later_bytes] = block.upcoming;
  const T* residual = block.output.residual;
  const bool clamps = block.output.clamps;
  const bool is_cold = block.is_cold;
  const std::int64_t last = std::ssize(slices_) - 1;
  const std::int64_t length = chain_length(last + 1, block.rows, width * std::int64_t{sizeof(T)});
  // `block` itself is the first link of each chain.
  std::array<BlockRoom<T>, longest_chain - 1> links;
  for (std::int64_t first = 0;;) {
    const std::int64_t end = std::min(first + length, SliceTotals::next_stop(first, last));
    ProductBlock<T>* link = &block;
    for (std::int64_t i = first; i < end; ++i) {
      if (i > first) {
        ProductBlock<T>* added = std::construct_at(&links[i - first - 1].block, block);
        link->next = added;
        link = added;
      }
      const Slice& slice = slices_[i];
      link->starts = starts + slice.first_segment * block.indirection.rows;
      link->skip = slice.skip;
      link->segments = slice.segments;
      link->segment_length = slice.length;
      link->panel = panel;
      link->resumes = i > 0;
      link->is_cold = is_cold && (i == first || i == last);
      link->output.residual = i == last ? residual : nullptr;
      link->output.clamps = i == last && clamps;
      link->next = nullptr;
      panel += slice.segments * slice.length * width;
    }
    block.upcoming = panel < weights_end ? weights_after(block.panel, panel, weights_end)
                                         : Upcoming{later_address, later_bytes};
    multiply_(block);
    if (end > last) return;
    // The last slice applies the epilogue, so the totals must be back in the output before it.
    const SumBlock<T> sums{block.output.y, block.rows, block.columns, block.output.stride};
    totals_.after(end, last, sums, frame, worker);
    first = end;
  }
}

template class SlicedProduct<float>;
template class SlicedProduct<double>;

}  // namespace tenon::detail::kernels::simd
