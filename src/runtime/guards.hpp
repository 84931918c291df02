#pragma once

#include "plan/plan.hpp"

namespace tenon::detail {

/// Whether a plan's guards say all that the shape rule of this instruction would, so that binding
/// it need not run the rule again.
bool is_checked_by_guards(const PlanInstruction& instruction, const Op& op);

}  // namespace tenon::detail
