/// Softmax and layer normalisation, along the rows of a matrix.

#include "cpu/simd.hpp"

namespace tenon::detail::kernels::simd {
namespace {

/// Shares the rows of a call's matrix. `f(frame, x, y, rows)` gets some of them.
template <class RowCall, class F>
Step by_rows(const RowCall& call, const Workers& workers, F f) {
  if (call.x.size() == 0) return [](const Frame&) {};
  const std::int64_t length = call.x.shape[1];
  // However short a row is, it waits for its reductions.
  const std::int64_t cost = length + 128;
  return [=, team = workers.for_cost(call.x.shape[0] * cost)](const Frame& frame) {
    team.parallel_ranges(call.x.shape[0], cost, [&](auto first, auto last, int) {
      f(frame, frame.at<const float>(call.x.address) + first * length,
        frame.at<float>(call.y.address) + first * length, last - first);
    });
  };
}

}  // namespace

Step prepare(const SoftmaxCall& call, const Target& target, Scratch& /*scratch*/) {
  return by_rows(call, target.workers,
                 [loop = target.inner.softmax, length = call.x.shape[1], zeroed = call.zeroed](
                     const Frame&, const float* x, float* y, std::int64_t rows) {
                   loop({x, y, rows, length, length, 1, nullptr, 0, zeroed});
                 });
}

Step prepare(const NormaliseCall& call, const Target& target, Scratch& /*scratch*/) {
  return by_rows(call, target.workers,
                 [call, loop = target.inner.normalise](const Frame& frame, const float* x, float* y,
                                                       std::int64_t rows) {
                   const auto given = [&](const std::optional<Operand>& operand) {
                     return operand ? frame.at<const float>(operand->address) : nullptr;
                   };
                   loop({x, y, rows, call.x.shape[1], given(call.scale), given(call.bias),
                         call.epsilon, call.centres});
                 });
}

}  // namespace tenon::detail::kernels::simd
