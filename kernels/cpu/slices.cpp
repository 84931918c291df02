#include "cpu/slices.hpp"

namespace tenon::detail::kernels::simd {

std::vector<Slice> cut_depth(std::int64_t segments, std::int64_t length) {
  std::vector<Slice> slices;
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
SlicedProduct<T>::SlicedProduct(std::vector<Slice> slices, std::int64_t size,
                                const RealLoops<T>& loops, const Workers& workers, Scratch& scratch)
    : slices_(std::move(slices)),
      multiply_(loops.multiply),
      totals_(std::ssize(slices_), size, workers, scratch) {}

template <class T>
void SlicedProduct<T>::run(ProductBlock<T> block, std::int64_t width, const T* weights_end,
                           const Frame& frame, int worker) const {
  const T* const* starts = block.starts;
  const Upcoming afterwards = block.upcoming;
  const Output<T> finished = block.output;
  const bool is_cold = block.is_cold;
  block.output.residual = nullptr;
  block.output.clamps = false;
  const std::int64_t last = std::ssize(slices_) - 1;
  for (std::int64_t i = 0; i <= last; ++i) {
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
                         ? afterwards
                         : Upcoming{reinterpret_cast<std::uintptr_t>(next),
                                    std::min(size, weights_end - next) * std::int64_t{sizeof(T)}};
    if (i == last) block.output = finished;
    multiply_(block);
    block.panel = next;
    // The last slice applies the epilogue, so the totals must be back in the output before it.
    if (i < last) {
      const SumBlock<T> sums{finished.y, block.rows, block.columns, finished.stride};
      totals_.after(i + 1, last, sums, frame, worker);
    }
  }
}

template class SlicedProduct<float>;
template class SlicedProduct<double>;

}  // namespace tenon::detail::kernels::simd
