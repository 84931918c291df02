#pragma once

/// Checks the counts and positions of a plan that has been read. They throw if one is out of range.

#include "plan/plan.hpp"

namespace tenon::detail::saved {

/// What `Plan::admits` relies on.
void validate_sizes(const Plan& plan);
/// What an activation relies on. It does not look into bodies, or ask whether operands suit their
/// operators.
void validate(const Plan& plan);

}  // namespace tenon::detail::saved
