#pragma once

#include <tenon/core/cuda_options.hpp>

#include "engine/engines.hpp"

namespace tenon::detail {

/// Throws, naming what is missing, if there is no GPU to use.
std::shared_ptr<const Engines> cuda_engines(const CudaOptions& options);

}  // namespace tenon::detail
