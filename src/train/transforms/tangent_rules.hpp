#pragma once

#include "train/transforms/forward_mode.hpp"

namespace tenon::detail {

/// One node of the forward sweep.
struct Forward {
  const Op& op;
  std::vector<Dual> inputs;
  std::vector<AnyValue> outputs;
  /// For each output, whether its tangent will be used.
  std::vector<bool> wants;

  Graph& graph() const { return outputs[0].graph(); }
};

/// Returns each output with its tangent.
std::vector<Dual> output_tangents(const Forward& node);

}  // namespace tenon::detail
