#include "engine/work.hpp"

namespace tenon::detail {
namespace {

double size(const Operand& operand) { return static_cast<double>(operand.size()); }
double taps(const Window& window) {
  return static_cast<double>(window.taps[0] * window.taps[1] * window.taps[2]);
}
/// Each weight is used once at each position of `image`, whose channels are last.
double convolved(const Operand& weights, const Operand& image) {
  return 2 * size(weights) * size(image) /
         static_cast<double>(std::max<std::int64_t>(image.shape.back(), 1));
}

double flops_of(const MapCall& call) {
  const auto is_arithmetic = [](const Instruction& each) {
    return each.primitive > Primitive::cast;
  };
  return size(call.outputs[0]) *
         static_cast<double>(std::ranges::count_if(call.formula.code, is_arithmetic));
}
double flops_of(const MatMulCall& call) {
  return (is_complex(call.y.dtype) ? 8 : 2) * size(call.y) *
         static_cast<double>(call.a.shape.back());
}
double flops_of(const NarrowProductCall& call) {
  return 2 * size(call.y) * static_cast<double>(call.layout.depth);
}
double flops_of(const IntegerProductCall& call) {
  return 2 * size(call.y) * static_cast<double>(call.layout.runs * call.layout.run_length);
}
double flops_of(const DynamicQuantiseCall& call) { return 7 * size(call.x); }
double flops_of(const ConvCall& call) { return convolved(call.weights, call.y); }
double flops_of(const ConvTransposeCall& call) { return convolved(call.weights, call.x); }
double flops_of(const ConvWeightsCall& call) { return convolved(call.y, call.gradient); }
double flops_of(const ReduceCall& call) { return size(call.x); }
double flops_of(const ScanCall& call) { return size(call.x); }
double flops_of(const LoopsCall& call) { return call.flops; }
double flops_of(const ScatterCall& call) { return size(call.x); }
double flops_of(const PoolCall& call) { return size(call.y) * taps(call.window); }
double flops_of(const UnpoolCall& call) { return size(call.gradient) * taps(call.window); }
double flops_of(const SoftmaxCall& call) { return 5 * size(call.x); }
double flops_of(const NormaliseCall& call) { return 7 * size(call.x); }
double flops_of(const RotaryCall& call) { return 3 * size(call.x); }
/// Lengths are not known before a run, so this counts every key that the mask reaches.
double flops_of(const AttentionCall& call) {
  const std::int64_t keys = call.mask ? call.mask->shape[3] : call.keys.shape[2];
  return 2 * (size(call.queries) + size(call.y)) * static_cast<double>(keys);
}
/// This counts the tiles that the mask hides too.
double flops_of(const FlexAttentionCall& call) {
  const double products = call.gradients.empty() ? size(call.queries) + size(call.y)
                                                 : 3 * size(call.queries) + 2 * size(call.y);
  return 2 * products * static_cast<double>(call.keys.shape[2]);
}
double flops_of(const ChainCall& call) {
  double total = 0;
  for (const Call& link : call.links) total += count_flops(link);
  return total;
}
/// The other calls only move data.
double flops_of(const auto& /*call*/) { return 0; }

constexpr auto with_epilogue = [](const auto& call) {
  if constexpr (requires { call.epilogue; }) {
    if (call.epilogue) return flops_of(call) + flops_of(*call.epilogue);
  }
  return flops_of(call);
};

}  // namespace

double count_flops(const Call& call) { return std::visit(with_epilogue, call); }
double count_flops(const Shortcut& call) { return std::visit(with_epilogue, call); }

}  // namespace tenon::detail
