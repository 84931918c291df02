/// Running sums and products. `device/scan.hpp` has the method.

#include <cmath>

#include "cuda/steps.hpp"
#include "cuda/stream.hpp"

namespace tenon::detail::kernels::cuda {
namespace {

/// A thread adds up the totals of the parts before its own, and then its own elements, so the
/// square root of `n` balances the two. It depends on the shape alone, so every GPU adds in the
/// same order.
std::int64_t scan_part_length(const ScanCall& call) {
  constexpr std::int64_t least_length = 64;
  const std::int64_t n = call.x.shape[1];
  // The product of a part may overflow where the running product, after a zero, does not.
  if (call.multiplies && !is_integer(call.x.dtype)) return n;
  return std::max(least_length, static_cast<std::int64_t>(std::sqrt(static_cast<double>(n))));
}

template <class T>
Step scan_step(const ScanCall& call, Resources& resources, Scratch& scratch) {
  using Total = typename PrefixScan<T>::Total;
  const Ints& shape = call.x.shape;
  const std::int64_t length = scan_part_length(call);
  const std::int64_t parts = ceil_div(shape[1], length);
  const ScanLayout layout{call.multiplies ? ReduceCall::Kind::product : ReduceCall::Kind::sum,
                          call.exclusive,
                          call.reverse,
                          shape[1],
                          Divisor(shape[2]),
                          Divisor(parts),
                          length,
                          shape[0] * parts * shape[2]};
  const Address totals =
      scratch.allocate(parts > 1 ? layout.count * std::int64_t{sizeof(Total)} : 0);
  return [layout, totals, x = resources.resident(call.x), y = call.y.address](const Frame& frame) {
    PrefixScan<T> kernel{layout, frame.at<T>(x), frame.at<Total>(totals), nullptr};
    if (layout.parts.size() > 1) Stream::of(frame).launch(kernel, layout.count);
    kernel.y = frame.at<T>(y);
    Stream::of(frame).launch(kernel, layout.count);
  };
}

}  // namespace

Step prepare(const ScanCall& call, Resources& resources, Scratch& scratch) {
  switch (call.y.dtype) {
    case DType::f32: return scan_step<float>(call, resources, scratch);
    case DType::f64: return scan_step<double>(call, resources, scratch);
    // Signed sums and products have the same bits as unsigned ones.
    case DType::i64:
    case DType::u64: return scan_step<std::uint64_t>(call, resources, scratch);
    case DType::c64: return scan_step<ComplexPair<float>>(call, resources, scratch);
    case DType::c128: return scan_step<ComplexPair<double>>(call, resources, scratch);
    default: fail("there is no scan in ", call.y.dtype);
  }
}

}  // namespace tenon::detail::kernels::cuda
