#include "simd/simd.hpp"

namespace tenon::detail::kernels::simd {
namespace {

constexpr std::int64_t strip = 256;

Primitive primitive_of(ReduceCall::Kind kind) {
  switch (kind) {
    case ReduceCall::Kind::product: return Primitive::mul;
    case ReduceCall::Kind::min: return Primitive::min;
    case ReduceCall::Kind::max: return Primitive::max;
    default: return Primitive::add;
  }
}

/// From `x[outer, n, inner]` to `y[outer, parts, inner]`, in real numbers.
template <class T>
struct Fold {
  Primitive combine;
  Address x;
  Address y;
  std::int64_t outer;
  std::int64_t n;
  std::int64_t parts;
  std::int64_t inner;
  T divisor;

  Step step(const Target& target) const {
    return [*this, reduce = loops_for<T>(target.inner).reduce,
            team = target.workers.for_cost(outer * n * inner / 2)](const Frame& frame) {
      const std::int64_t strips = ceil_div(inner, strip);
      const auto reduce_block = [&](std::int64_t row, std::int64_t rows, std::int64_t left) {
        const std::int64_t first = row * n / parts;
        reduce({.combine = combine,
                .x = frame.at<const T>(x) + first * inner + left,
                .y = frame.at<T>(y) + row * inner + left,
                .outer = rows,
                .n = (row + 1) * n / parts - first,
                .inner = inner,
                .columns = std::min(strip, inner - left),
                .divisor = divisor});
      };
      const std::int64_t cost = n / parts * std::min(strip, inner);
      team.parallel_ranges(outer * parts * strips, cost, [&](auto first, auto last, int) {
        if (strips == 1 && parts == 1) return reduce_block(first, last - first, 0);
        for (auto i = first; i < last; ++i) reduce_block(i / strips, 1, i % strips * strip);
      });
    };
  }
};

/// A reduction to few values is cut into parts for workers to share. Their number follows from the
/// shape alone, so the order of the additions does too.
template <class T>
Step prepare_as(const ReduceCall& call, const Target& target, Scratch& scratch) {
  constexpr std::int64_t wanted_tasks = 32;
  constexpr std::int64_t least_part = 32768;
  const Primitive combine = primitive_of(call.kind);
  const std::int64_t outer = call.x.shape[0];
  const std::int64_t n = call.x.shape[1];
  const std::int64_t inner = call.x.shape[2] * parts_of(call.x.dtype);
  const T divisor = call.kind == ReduceCall::Kind::mean ? static_cast<T>(n) : 1;
  const std::int64_t parts = std::min(wanted_tasks / (outer * ceil_div(inner, strip)),
                                      n * std::min(strip, inner) / least_part);
  if (parts < 2) {
    return Fold<T>{combine, call.x.address, call.y.address, outer, n, 1, inner, divisor}.step(
        target);
  }
  const Address partial = scratch.allocate(outer * parts * inner * size_of(dtype_of<T>));
  return in_sequence(
      {Fold<T>{combine, call.x.address, partial, outer, n, parts, inner, 1}.step(target),
       Fold<T>{combine, partial, call.y.address, outer, parts, 1, inner, divisor}.step(target)});
}

}  // namespace

Step prepare(const ReduceCall& call, const Target& target, Scratch& scratch) {
  return real_type(call.y.dtype) == DType::f32 ? prepare_as<float>(call, target, scratch)
                                               : prepare_as<double>(call, target, scratch);
}

}  // namespace tenon::detail::kernels::simd
