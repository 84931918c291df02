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

template class SlicedProduct<float>;
template class SlicedProduct<double>;

}  // namespace tenon::detail::kernels::simd
