#include <tenon/ops/activation.hpp>

#include "ops/elementwise/formula.hpp"
#include "ops/reductions/per_channel.hpp"

namespace tenon::ops {

void ChannelPRelu::infer(Inference& types) const { detail::infer_per_channel(types, axis); }

AnyValue ChannelPRelu::compose(AnyValue x, AnyValue slope) const {
  return x.graph().add(PRelu{}, x, detail::per_channel(slope, x, axis));
}

std::vector<AnyValue> Sigmoid::gradient(const Backward& node) const {
  const auto rule = [](auto gradient, auto y) { return gradient * y * (1 - y); };
  return {detail::formula(rule, node.gradient(), node.output())};
}

std::vector<AnyValue> Softplus::gradient(const Backward& node) const {
  const AnyValue slope = node.graph().add(Sigmoid{}, node.input());
  return {detail::formula(std::multiplies{}, node.gradient(), slope)};
}

}  // namespace tenon::ops
