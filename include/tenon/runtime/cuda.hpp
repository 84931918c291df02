#pragma once

#include <tenon/core/cuda_options.hpp>
#include <tenon/runtime/backend.hpp>

namespace tenon {

/// An NVIDIA GPU. Throws, naming what is missing, if there is none to use.
Backend cuda(const CudaOptions& options = {});

}  // namespace tenon
