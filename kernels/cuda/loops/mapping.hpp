#pragma once

#include "cuda/loops/printer.hpp"

namespace tenon::detail::kernels::cuda {

/// Completes a kernel whose grid is chosen. It tries each axis as a team axis, with teams of
/// several sizes, and returns the kernel that promises to be the fastest.
PrintedKernel best_mapping(loops::Program& program, LoopKernel kernel,
                           const std::vector<loops::Lifetime>& lifetimes);

}  // namespace tenon::detail::kernels::cuda
