/// Running sums and products. One thread walks each column from end to end, so the result does not
/// depend on the number of threads.

#include "portable/portable.hpp"

namespace tenon::detail::kernels::portable {
namespace {

/// Neighbouring columns go together, so that each cache line of `x` is read once.
constexpr std::int64_t strip_width = 32;

/// Scans `columns` neighbouring columns, whose first elements are at `x` and `y`.
template <class T>
void scan_strip(const ScanCall& call, const void* x, void* y, std::int64_t columns) {
  const std::int64_t n = call.x.shape[1];
  const std::int64_t inner = call.x.shape[2];
  const bool multiplies = call.multiplies;
  const bool exclusive = call.exclusive;
  std::array<Total<T>, strip_width> totals;
  std::fill_n(totals.begin(), columns, Total<T>(multiplies ? 1 : 0));
  const std::int64_t step = call.reverse ? -inner : inner;
  std::int64_t row = call.reverse ? (n - 1) * inner : 0;
  for (std::int64_t i = 0; i < n; ++i, row += step) {
    for (std::int64_t j = 0; j < columns; ++j) {
      const Total<T> before = totals[j];
      const Total<T> element = static_cast<const T*>(x)[row + j];
      totals[j] = multiplies ? times(before, element) : before + element;
      static_cast<T*>(y)[row + j] = static_cast<T>(exclusive ? before : totals[j]);
    }
  }
}

}  // namespace

Step prepare(const ScanCall& call, const Workers& workers, Scratch& /*scratch*/) {
  const auto kernel = for_type<float, double, std::uint64_t, c64, c128>(
      wrapping(call.y.dtype), "scan",
      []<class T>(std::type_identity<T>) { return &scan_strip<T>; });
  return [kernel, call, bytes = size_of(call.y.dtype),
          team = workers.for_cost(call.x.size())](const Frame& frame) {
    const std::int64_t n = call.x.shape[1];
    const std::int64_t inner = call.x.shape[2];
    const std::int64_t strips = ceil_div(inner, strip_width);
    const auto scan_strips = [&](std::int64_t first, std::int64_t last, int /*worker*/) {
      for (std::int64_t strip = first; strip < last; ++strip) {
        const std::int64_t left = strip % strips * strip_width;
        const std::int64_t offset = (strip / strips * n * inner + left) * bytes;
        kernel(call, frame.at(call.x.address) + offset, frame.at(call.y.address) + offset,
               std::min(strip_width, inner - left));
      }
    };
    team.parallel_ranges(call.x.shape[0] * strips, n * std::min(strip_width, inner), scan_strips);
  };
}

}  // namespace tenon::detail::kernels::portable
