/// Describes matrix products and convolutions as contractions.

#include <numeric>

#include "ahead/calls.hpp"
#include "ahead/contraction.hpp"

namespace tenon::detail::kernels::ahead {
namespace {

/// `first`, `first + step` and so on.
struct Progression {
  std::int64_t first = 0;
  std::int64_t step = 1;
};

/// Some outputs of a convolution along one spatial axis, which all use the same taps. Output `i` is
/// at `y[i]`. Its tap `t` has the weights at `weights[t]`, and reads `x[i] + t * dilation`.
struct Phase {
  std::int64_t outputs;
  std::int64_t taps;
  std::int64_t dilation;
  Progression x;
  Progression weights{};
  Progression y{};
};
using Phases = std::array<std::vector<Phase>, 3>;

/// The outputs of a transposed convolution that are a stride apart are a convolution with some of
/// its taps, in reverse.
std::vector<Phase> transposed_phases(const Window& window, int axis, std::int64_t outputs) {
  const std::int64_t stride = window.stride[axis];
  const std::int64_t dilation = window.dilation[axis];
  const std::int64_t period = stride / std::gcd(stride, dilation);
  std::vector<Phase> phases;
  for (std::int64_t first = 0; first < std::min(stride, outputs); ++first) {
    const auto distance = [&](std::int64_t tap) {
      return first + window.pad_begin[axis] - tap * dilation;
    };
    std::int64_t last = window.taps[axis] - 1;
    while (last >= 0 && distance(last) % stride != 0) --last;
    phases.push_back({.outputs = ceil_div(outputs - first, stride),
                      .taps = last < 0 ? 0 : last / period + 1,
                      .dilation = period * dilation / stride,
                      .x = {last < 0 ? 0 : distance(last) / stride},
                      .weights = {last, -period},
                      .y = {first, stride}});
  }
  return phases;
}

/// If a tap reads outside of x, this replaces x by a copy with zeros around it. Returns the element
/// at which x then starts.
std::int64_t pad(Code& code, Operand& x, const Phases& phases, Scratch& scratch) {
  Ints shape = x.shape;
  Ints before = Ints::filled(shape.size(), 0);
  for (int i = 1; i <= 3; ++i) {
    for (const Phase& each : phases[i - 1]) {
      if (each.taps == 0) continue;
      const std::int64_t reach = (each.outputs - 1) * each.x.step + (each.taps - 1) * each.dilation;
      before[i] = std::max(before[i], -each.x.first);
      shape[i] = std::max(shape[i], each.x.first + reach + 1);
    }
    shape[i] += before[i];
  }
  if (shape == x.shape) return 0;
  const Operand whole{scratch.allocate(checked_multiply(product(shape), size_of(x.dtype))), x.dtype,
                      shape};
  Operand inner = whole;
  std::int64_t start = 0;
  for (int i = 1; i <= 3; ++i) {
    const std::int64_t end = before[i] + x.shape[i];
    print_zeros(code, sliced(inner, i, 0, before[i]));
    print_zeros(code, sliced(inner, i, end, shape[i] - end));
    inner = sliced(inner, i, before[i], x.shape[i]);
    start += before[i] * whole.strides[i];
  }
  print_copy(code, {std::exchange(x, whole), inner});
  return start;
}

/// `whole` has its operands. The two strides are those of its weights along the channels of x, and
/// of y.
void print_phases(Code& code, Contraction whole, std::int64_t groups, std::int64_t depth_stride,
                  std::int64_t column_stride, const Phases& phases,
                  const std::optional<MapCall>& epilogue, Scratch& scratch) {
  whole.x_start = pad(code, whole.x, phases, scratch);
  const Ints x = dense_strides(whole.x.shape);
  const Ints y = dense_strides(whole.y.shape);
  const Ints weights = dense_strides(whole.weights.shape);
  const std::int64_t depth = whole.x.shape[4] / groups;
  const std::int64_t columns = whole.y.shape[4] / groups;
  const Axis across_groups{groups, {depth, whole.weights.size() / groups, columns, columns}};
  if (groups > 1 && depth == 1 && columns == 1) {
    whole.columns = across_groups;
  } else {
    whole.outer = {across_groups};
    whole.depth = {depth, {1, depth_stride, 0, 0}};
    whole.columns = {columns, {0, column_stride, 1, 1}};
  }
  whole.outer.push_back({whole.y.shape[0], {x[0], 0, y[0], 0}});

  std::vector<Contraction> parts{whole};
  for (int i = 1; i <= 3; ++i) {
    for (const Contraction& outer : std::exchange(parts, {})) {
      for (const Phase& phase : phases[i - 1]) {
        Contraction& part = parts.emplace_back(outer);
        part.x_start += phase.x.first * x[i];
        part.weights_start += phase.weights.first * weights[i];
        part.y_start += phase.y.first * y[i];
        part.outer.push_back({phase.outputs, {phase.x.step * x[i], 0, phase.y.step * y[i], 0}});
        part.taps.push_back(
            {phase.taps, {phase.dilation * x[i], phase.weights.step * weights[i], 0, 0}});
      }
    }
  }
  print_contractions(code, parts, epilogue, scratch);
}

}  // namespace

void print_matmul(Code& code, const MatMulCall& call, Scratch& scratch) {
  const auto& [a, b, y] = std::tie(call.a, call.b, call.y);
  const int last = y.shape.size() - 1;
  const Ints dense = dense_strides(y.shape);
  Contraction whole{a, b, {}, y};
  for (int i = 0; i < last; ++i)
    whole.outer.push_back(
        {y.shape[i], {a.strides[i], i + 1 < last ? b.strides[i] : 0, dense[i], 0}});
  whole.depth = {a.shape[last], {a.strides[last], b.strides[last - 1], 0, 0}};
  whole.columns = {y.shape[last], {0, b.strides[last], 1, 1}};
  print_contractions(code, {whole}, call.epilogue, scratch);
}

void print_conv(Code& code, const ConvCall& call, Scratch& scratch,
                const std::optional<Address>& tap_offsets) {
  const Window& w = call.window;
  Phases phases;
  for (int i = 0; i < 3; ++i)
    phases[i] = {{call.y.shape[1 + i], w.taps[i], w.dilation[i], {-w.pad_begin[i], w.stride[i]}}};
  Contraction whole{call.x, call.weights, call.bias, call.y};
  whole.tap_offsets = tap_offsets;
  print_phases(code, whole, call.groups, 1, dense_strides(call.weights.shape)[0], phases,
               call.epilogue, scratch);
}

void print_conv_transpose(Code& code, const ConvTransposeCall& call, Scratch& scratch) {
  Phases phases;
  for (int i = 0; i < 3; ++i) phases[i] = transposed_phases(call.window, i, call.y.shape[1 + i]);
  print_phases(code, {call.x, call.weights, {}, call.y}, call.groups,
               dense_strides(call.weights.shape)[0], 1, phases, call.epilogue, scratch);
}

}  // namespace tenon::detail::kernels::ahead
