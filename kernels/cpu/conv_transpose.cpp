/// With stride s, every s-th output uses the same taps. So a transposed convolution is an ordinary
/// one for each such phase, which multiplies no inserted zeros.

#include <numeric>

#include "cpu/simd.hpp"
#include "portable/copy.hpp"
#include "portable/map.hpp"

namespace tenon::detail::kernels::simd {
namespace {

/// The outputs whose coordinates leave the same remainders, and the convolution that gives them.
struct Phase {
  Operand y;
  /// Of the call's weights, in the order in which the window meets them.
  Operand taps;
  Window window;

  Phase(const ConvTransposeCall& call, const Window::Triple& remainders)
      : y(call.y), taps(call.weights) {
    for (int axis = 0; axis < 3; ++axis) {
      const std::int64_t stride = call.window.stride[axis];
      const std::int64_t dilation = call.window.dilation[axis];
      const std::int64_t start = remainders[axis] + call.window.pad_begin[axis];
      std::int64_t last = call.window.taps[axis] - 1;
      while (last >= 0 && (start - last * dilation) % stride != 0) --last;
      const std::int64_t common = std::gcd(stride, dilation);
      const std::int64_t tap_step = stride / common;
      window.taps[axis] = last < 0 ? 0 : last / tap_step + 1;
      window.dilation[axis] = dilation / common;
      window.pad_begin[axis] = (last * dilation - start) / stride;
      taps = sliced(taps, axis + 1, last, window.taps[axis], -tap_step);
      y = sliced(y, axis + 1, remainders[axis],
                 ceil_div(y.shape[axis + 1] - remainders[axis], stride), stride);
    }
  }
};

Window::Triple phase_counts(const ConvTransposeCall& call) {
  Window::Triple counts = call.window.stride;
  for (int axis = 0; axis < 3; ++axis)
    counts[axis] = std::min(counts[axis], call.y.shape[axis + 1]);
  return counts;
}

RecycledVector<Phase> phases_of(const ConvTransposeCall& call) {
  const Window::Triple counts = phase_counts(call);
  RecycledVector<Phase> phases;
  for (std::int64_t d = 0; d < counts[0]; ++d) {
    for (std::int64_t h = 0; h < counts[1]; ++h) {
      for (std::int64_t w = 0; w < counts[2]; ++w)
        phases.emplace_back(call, Window::Triple{d, h, w});
    }
  }
  return phases;
}

/// The weights' filters are this convolution's input channels, and their channels its filters.
Step convolve(const ConvTransposeCall& call, const Phase& phase, const Operand& y,
              const std::optional<MapCall>& epilogue, const Target& target, Scratch& scratch) {
  const Operand& taps = phase.taps;
  const std::int64_t channels = taps.shape[0] / call.groups;
  const MatrixLayout filters{taps.dtype,
                             StridedOffsets({call.groups}, {channels * taps.strides[0]}),
                             StridedOffsets(taps.shape.slice(1, 4) + Ints{channels},
                                            taps.strides.slice(1, 4) + Ints{taps.strides[0]}),
                             taps.shape.back(), 1};
  const ConvCall conv{call.x, taps, std::nullopt, y, phase.window, call.groups, epilogue};
  // In training, only the gradient of an input takes this method. In the forward pass, its rounding
  // would tip rectifiers near zero the other way, and so move the gradients by far more.
  if (!taps.address.constant && taps.shape == call.weights.shape && suits_winograd(conv, target)) {
    return prepare_changing_winograd(conv, filters, target, scratch);
  }
  return row_kernel(conv, filters, target, scratch);
}

/// If the phases along the width all have one window, they are one convolution with that many times
/// the filters: a run of taps is a row of its weights, and a run of outputs one of its pixels.
ConvTransposeCall with_width_in_channels(ConvTransposeCall call) {
  constexpr int width = 2;
  Window& window = call.window;
  const std::int64_t stride = window.stride[width];
  const auto is_whole = [&](std::int64_t size) { return size % stride == 0; };
  if (call.groups > 1 || window.dilation[width] > 1 || !is_whole(window.taps[width]) ||
      !is_whole(window.pad_begin[width]) || !is_whole(call.y.shape[width + 1])) {
    return call;
  }
  for (Operand* each : {&call.weights, &call.y}) {
    Ints shape = each->shape;
    shape[width + 1] /= stride;
    shape.back() *= stride;
    *each = {each->address, each->dtype, shape};
  }
  window.taps[width] /= stride;
  window.pad_begin[width] /= stride;
  window.stride[width] = 1;
  return call;
}

}  // namespace

bool is_tuned(const ConvTransposeCall& call) {
  // Each takes kilobytes to describe, however little it computes.
  constexpr std::int64_t most_phases = 4096;
  return call.y.dtype == DType::f32 && call.x.size() > 0 &&
         product(Ints::from(phase_counts(call))) <= most_phases;
}

Step prepare(const ConvTransposeCall& call, const Target& target, Scratch& scratch) {
  const ConvTransposeCall merged = with_width_in_channels(call);
  RecycledVector<Phase> phases = phases_of(merged);
  const bool has_gaps =
      std::erase_if(phases, [](const Phase& p) { return p.taps.size() == 0; }) > 0;
  if (phases.size() == 1 && !has_gaps) {
    return convolve(merged, phases[0], merged.y, call.epilogue, target, scratch);
  }

  RecycledVector<Step> steps;
  if (has_gaps) steps.push_back(prepare_zeros(call.y, target.workers));
  std::int64_t largest = 0;
  for (const Phase& phase : phases) largest = std::max(largest, phase.y.size());
  const Address stage = scratch.allocate(largest * size_of(call.y.dtype));
  for (const Phase& phase : phases) {
    const Operand dense{stage, call.y.dtype, phase.y.shape};
    steps.push_back(convolve(merged, phase, dense, std::nullopt, target, scratch));
    steps.push_back(prepare_copy({dense, phase.y}, target.workers));
  }
  if (call.epilogue) {
    steps.push_back(prepare_map(*call.epilogue, target.loops, target.workers, scratch));
  }
  return in_sequence(std::move(steps));
}

}  // namespace tenon::detail::kernels::simd
