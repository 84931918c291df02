#include "cuda/steps.hpp"
#include "cuda/stream.hpp"

namespace tenon::detail::kernels::cuda {
namespace {

/// A thread that reduces fewer elements spends its time on indices and barriers.
constexpr std::int64_t least_per_thread = 8;
/// Enough to fill any GPU.
constexpr std::int64_t wanted_blocks = 1024;

/// It depends on the shape alone, so every GPU adds in the same order.
ReduceLayout lay_out(ReduceCall::Kind kind, const Ints& shape, std::int64_t divisor,
                     bool may_split) {
  constexpr std::uint64_t warp_size = 32;
  const std::int64_t n = shape[1];
  const std::int64_t columns = shape[0] * shape[2];
  const std::uint64_t least_teams =
      shape[2] == 1 ? 1 : std::min(warp_size, std::bit_ceil<std::uint64_t>(columns));
  const std::uint64_t team_size = std::clamp<std::uint64_t>(
      std::bit_floor<std::uint64_t>(n / least_per_thread), 1, ReduceLayout::threads / least_teams);
  ReduceLayout layout{kind,    divisor,    n, Divisor(shape[2]),
                      columns, Divisor(1), n, static_cast<int>(team_size)};
  const std::int64_t parts =
      std::min(wanted_blocks / layout.tiles(), n / (4 * least_per_thread * layout.team_size));
  if (may_split && parts > 1) {
    layout.parts = Divisor(parts);
    layout.part_length = ceil_div(n, parts);
  }
  return layout;
}

template <class T>
Step reduce_step(const ReduceLayout& layout, const std::optional<Address>& x,
                 const std::optional<Address>& y, const std::optional<Address>& part_totals) {
  using Total = typename Reduce<T>::Total;
  constexpr int shared_bytes = ReduceLayout::threads * sizeof(Total);
  return [=](const Frame& frame) {
    const Reduce<T> kernel{layout, x ? frame.at<T>(*x) : nullptr, y ? frame.at<T>(*y) : nullptr,
                           part_totals ? frame.at<Total>(*part_totals) : nullptr};
    Stream::of(frame).launch(kernel, Geometry{layout.tiles(), ReduceLayout::threads, shared_bytes});
  };
}

/// A few long columns are cut into parts, whose totals a second launch combines.
template <class T>
Step reduction(const ReduceCall& call, Resources& resources, Scratch& scratch) {
  const Ints& shape = call.x.shape;
  const std::int64_t divisor = call.kind == ReduceCall::Kind::mean ? shape[1] : 1;
  const ReduceLayout first = lay_out(call.kind, shape, divisor, true);
  const Address x = resources.resident(call.x);
  if (first.parts.size() == 1) return reduce_step<T>(first, x, call.y.address, {});

  const Ints parts{shape[0], first.parts.size(), shape[2]};
  const Address totals =
      scratch.allocate(product(parts) * std::int64_t{sizeof(typename Reduce<T>::Total)});
  return in_sequence(
      {reduce_step<T>(first, x, {}, totals),
       reduce_step<T>(lay_out(call.kind, parts, divisor, false), {}, call.y.address, totals)});
}

}  // namespace

Step prepare(const ReduceCall& call, Resources& resources, Scratch& scratch) {
  switch (call.y.dtype) {
    case DType::f32: return reduction<float>(call, resources, scratch);
    case DType::f64: return reduction<double>(call, resources, scratch);
    case DType::i64: return reduction<std::int64_t>(call, resources, scratch);
    case DType::u64: return reduction<std::uint64_t>(call, resources, scratch);
    case DType::c64: return reduction<ComplexPair<float>>(call, resources, scratch);
    case DType::c128: return reduction<ComplexPair<double>>(call, resources, scratch);
    default: fail("there is no reduction in ", call.y.dtype);
  }
}

}  // namespace tenon::detail::kernels::cuda
