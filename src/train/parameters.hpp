#pragma once

#include <tenon/train/gradient.hpp>

namespace tenon::detail {

struct Parameters {
  std::vector<AnyValue> variables;
  std::vector<AnyValue> gradients;
};

/// Chooses the variables that an optimiser changes, as `TrainingOptions::parameters` says, and adds
/// the nodes of their gradients. Throws if none has one. A `scale` multiplies them.
Parameters parameters_with_gradients(const AnyValue& loss, const std::vector<std::string>& names,
                                     const Recompute& recompute, const AnyValue& scale = {});

}  // namespace tenon::detail
