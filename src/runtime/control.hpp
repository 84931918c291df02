#pragma once

/// The steps of branches and loops. The host makes their decisions, wherever they run.

#include <tenon/ops/control.hpp>

#include "runtime/step_builder.hpp"

namespace tenon::detail {

/// Gives an operand's current elements on the host, waiting for a device if need be.
using Peek = std::function<const std::byte*(const Frame&)>;
using MakePeek = std::function<Peek(const Operand&)>;

Step branch_step(const ops::If& op, const Lowering& node, const MakePeek& peek,
                 const LowerBody& lower_body);

/// The body is prepared once. The carried values live in the node's outputs.
Step loop_step(const ops::Loop& op, const Lowering& node, StepBuilder& work, const MakePeek& peek,
               const LowerBody& lower_body, const Limits& limits);

}  // namespace tenon::detail
