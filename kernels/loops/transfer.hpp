#pragma once

#include "loops/state.hpp"

namespace tenon::detail::loops {

/// Works out the members that follow from a transfer's positions and types.
void complete_transfer(Transfer& transfer, const std::vector<Buffer>& buffers);

void run_transfer(const Transfer& transfer, const TaskState& state, const Machines& machines);

}  // namespace tenon::detail::loops
