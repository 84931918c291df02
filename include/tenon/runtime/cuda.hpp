#pragma once

#include <tenon/core/cuda_options.hpp>
#include <tenon/runtime/backend.hpp>

namespace tenon {

/// Returns a back end for an NVIDIA GPU, as in `compile(graph, {.backend = cuda()})`. If there is
/// no GPU to use, it throws an error that names what is missing.
Backend cuda(const CudaOptions& options = {});

}  // namespace tenon
