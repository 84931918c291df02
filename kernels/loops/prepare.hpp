#pragma once

#include "loops/machine.hpp"
#include "portable/workers.hpp"

namespace tenon::detail::loops {

/// Optimises a loop program, and makes a step that interprets its stages in turn.
[[gnu::cold]] Step prepare(const LoopsCall& call, const Machines& machines,
                           const kernels::Workers& workers, Scratch& scratch);

}  // namespace tenon::detail::loops
