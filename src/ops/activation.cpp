#include <tenon/ops/activation.hpp>

#include "ops/per_channel.hpp"

namespace tenon::ops {

void ChannelPRelu::infer(Inference& types) const { detail::infer_per_channel(types, axis); }

AnyValue ChannelPRelu::compose(AnyValue x, AnyValue slope) const {
  return x.graph().add(PRelu{}, x, detail::per_channel(slope, x, axis));
}

}  // namespace tenon::ops
