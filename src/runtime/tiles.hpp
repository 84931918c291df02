#pragma once

#include <tenon/ops/structural.hpp>

#include "runtime/step_builder.hpp"

namespace tenon::detail {

/// The loop of a Tiled node. Its body is prepared once, on dense parts in scratch space.
Step tiled_step(const ops::Tiled& op, const Lowering& node, StepBuilder& work,
                const LowerBody& lower_body);

}  // namespace tenon::detail
