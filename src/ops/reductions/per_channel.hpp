#pragma once

/// For operators whose inputs after the first hold one value for each channel of the first.

#include <tenon/ops/structural.hpp>

namespace tenon::detail {

inline void infer_per_channel(Inference& types, std::int64_t axis) {
  Shape x = types.input(0);
  for (int i = 1; i < types.input_count(); ++i) {
    if (!types.has_input(i)) continue;
    types.refine_input(i, {x[axis]});
    x[axis] = types.input(i)[0];
  }
  types.refine_input(0, x);
  types.refine_output(0, x);
}

/// `values`, shaped to broadcast along `axis` of `x`.
inline AnyValue per_channel(AnyValue values, AnyValue x, std::int64_t axis) {
  const int from_channels = x.shape().rank() - x.shape().axis(axis);
  return x.graph().add(ops::Unsqueeze{iota(from_channels).slice(1, from_channels)}, values);
}

}  // namespace tenon::detail
