/// Rotary position embedding. It waits for memory, so plain loops are enough.

#include "cpu/simd.hpp"

namespace tenon::detail::kernels::simd {
namespace {

/// Pair `i` is the elements `i * Spacing` and `i * Spacing + partner`.
template <int Spacing>
void rotate_pairs(const float* x, float* y, const float* cosines, const float* sines,
                  std::int64_t pairs, std::int64_t partner) {
  for (std::int64_t i = 0; i < pairs; ++i) {
    const float re = x[i * Spacing];
    const float im = x[i * Spacing + partner];
    const float cosine = cosines[i];
    const float sine = sines[i];
    y[i * Spacing] = cosine * re - sine * im;
    y[i * Spacing + partner] = sine * re + cosine * im;
  }
}

void rotate_step(const RotaryCall& call, const Frame& frame, std::int64_t sequence,
                 std::int64_t step) {
  const auto row_of = [&](const Operand& table) {
    return frame.at<const float>(table.address) + sequence * table.strides[0] +
           step * table.strides[1];
  };
  const std::int64_t pairs = call.cosines.shape[2];
  for (std::int64_t head = 0; head < call.x.shape[1]; ++head) {
    const auto head_of = [&](const Operand& operand) {
      return frame.at<float>(operand.address) + sequence * operand.strides[0] +
             head * operand.strides[1] + step * operand.strides[2];
    };
    const float* x = head_of(call.x);
    float* y = head_of(call.y);
    if (call.interleaved) {
      rotate_pairs<2>(x, y, row_of(call.cosines), row_of(call.sines), pairs, 1);
    } else {
      rotate_pairs<1>(x, y, row_of(call.cosines), row_of(call.sines), pairs, pairs);
    }
    if (x != y) std::copy(x + 2 * pairs, x + call.x.shape[3], y + 2 * pairs);
  }
}

}  // namespace

Step prepare(const RotaryCall& call, const Target& target, Scratch& /*scratch*/) {
  if (call.y.size() == 0) return [](const Frame&) {};
  return [call, team = target.workers.for_cost(call.y.size())](const Frame& frame) {
    const Ints& shape = call.y.shape;
    team.parallel_ranges(shape[0] * shape[2], shape[1] * shape[3], [&](auto first, auto last, int) {
      for (auto i = first; i < last; ++i) rotate_step(call, frame, i / shape[2], i % shape[2]);
    });
  };
}

}  // namespace tenon::detail::kernels::simd
