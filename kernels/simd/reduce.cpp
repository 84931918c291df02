#include "simd/simd.hpp"

namespace tenon::detail::kernels::simd {
namespace {

Primitive primitive_of(ReduceCall::Kind kind) {
  switch (kind) {
    case ReduceCall::Kind::product: return Primitive::mul;
    case ReduceCall::Kind::min: return Primitive::min;
    case ReduceCall::Kind::max: return Primitive::max;
    default: return Primitive::add;
  }
}

}  // namespace

/// Each output is summed by one worker in one order, whatever the number of threads.
Step prepare(const ReduceCall& call, const Target& target, Scratch& /*scratch*/) {
  return [call, reduce = target.inner.reduce,
          team = target.workers.for_cost(call.x.size() / 2)](const Frame& frame) {
    constexpr std::int64_t strip = 256;
    const std::int64_t n = call.x.shape[1];
    const std::int64_t inner = call.x.shape[2];
    const std::int64_t strips = ceil_div(inner, strip);
    const auto reduce_block = [&](std::int64_t o, std::int64_t outer, std::int64_t left) {
      reduce({.combine = primitive_of(call.kind),
              .x = frame.at<const float>(call.x.address) + o * n * inner + left,
              .y = frame.at<float>(call.y.address) + o * inner + left,
              .outer = outer,
              .n = n,
              .inner = inner,
              .columns = std::min(strip, inner - left),
              .divisor = call.kind == ReduceCall::Kind::mean ? static_cast<float>(n) : 1});
    };
    team.parallel_ranges(call.x.shape[0] * strips, n * std::min(strip, inner),
                         [&](auto first, auto last, int) {
                           if (strips == 1) return reduce_block(first, last - first, 0);
                           for (std::int64_t i = first; i < last; ++i)
                             reduce_block(i / strips, 1, i % strips * strip);
                         });
  };
}

}  // namespace tenon::detail::kernels::simd
