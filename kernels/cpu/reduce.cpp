#include "cpu/simd.hpp"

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

/// From `x[outer, n, inner]` to `y[outer, parts, inner]`, in real numbers. The elements are of type
/// `T`, they are combined in `Total`, and the results are stored as `Result`.
template <class T, class Total, class Result>
struct Reduction {
  Primitive combine;
  Address x;
  Address y;
  std::int64_t outer;
  std::int64_t n;
  std::int64_t parts;
  std::int64_t inner;
  Total divisor;

  Step step(const Target& target) const {
    return [*this, &inner_loops = target.inner,
            team = target.workers.for_cost(outer * n * inner / 2)](const Frame& frame) {
      const std::int64_t strips = ceil_div(inner, strip);
      const std::int64_t cost = n / parts * std::min(strip, inner);
      const std::int64_t together = strips == 1 && parts == 1 ? strip / inner : 1;
      team.parallel_ranges(outer * parts * strips, cost, [&](auto first, auto last, int) {
        for (auto i = first; i < last; i += together) {
          reduce_block(inner_loops, frame, i / strips, std::min(together, last - i),
                       i % strips * strip);
        }
      });
    };
  }

  /// A block has at most `strip` results, which are neighbours in `y`.
  void reduce_block(const InnerLoops& loops, const Frame& frame, std::int64_t row,
                    std::int64_t rows, std::int64_t left) const {
    const std::int64_t first = row * n / parts;
    Result* results = frame.at<Result>(y) + row * inner + left;
    Total totals[strip];
    ReduceBlock<T, Total> block{.combine = combine,
                                .x = frame.at<const T>(x) + first * inner + left,
                                .y = totals,
                                .outer = rows,
                                .n = (row + 1) * n / parts - first,
                                .inner = inner,
                                .columns = std::min(strip, inner - left),
                                .divisor = divisor};
    if constexpr (std::is_same_v<Total, Result>) block.y = results;
    if constexpr (std::is_same_v<T, Total>) {
      loops_for<T>(loops).reduce(block);
    } else {
      loops.sum_widely(block);
    }
    if constexpr (!std::is_same_v<Total, Result>) {
      std::transform(totals, totals + rows * block.columns, results, convert<Result, Total>);
    }
  }
};

/// A reduction to few values is cut into parts for workers to share. Their number follows from the
/// shape alone, so the order of the additions does too.
template <class T, class Total>
Step prepare_as(const ReduceCall& call, const Target& target, Scratch& scratch) {
  constexpr std::int64_t wanted_tasks = 32;
  constexpr std::int64_t least_part = 32768;
  const Primitive combine = primitive_of(call.kind);
  const std::int64_t outer = call.x.shape[0];
  const std::int64_t n = call.x.shape[1];
  const std::int64_t inner = call.x.shape[2] * parts_of(call.x.dtype);
  const Total divisor = call.kind == ReduceCall::Kind::mean ? static_cast<Total>(n) : 1;
  const std::int64_t parts = std::min(wanted_tasks / (outer * ceil_div(inner, strip)),
                                      n * std::min(strip, inner) / least_part);
  if (parts < 2) {
    return Reduction<T, Total, T>{combine, call.x.address, call.y.address, outer, n,
                                  1,       inner,          divisor}
        .step(target);
  }
  const Address partial = scratch.allocate(outer * parts * inner * size_of(dtype_of<Total>));
  return in_sequence(
      {Reduction<T, Total, Total>{combine, call.x.address, partial, outer, n, parts, inner, 1}.step(
           target),
       Reduction<Total, Total, T>{combine, partial, call.y.address, outer, parts, 1, inner, divisor}
           .step(target)});
}

}  // namespace

Step prepare(const ReduceCall& call, const Target& target, Scratch& scratch) {
  if (real_type(call.y.dtype) == DType::f64)
    return prepare_as<double, double>(call, target, scratch);
  // A normalisation divides by the distance from the mean, so that of equal numbers must be exact.
  return call.kind == ReduceCall::Kind::mean ? prepare_as<float, double>(call, target, scratch)
                                             : prepare_as<float, float>(call, target, scratch);
}

}  // namespace tenon::detail::kernels::simd
