#pragma once

#include <tenon/core/cuda_options.hpp>

#include "engine/engines.hpp"

namespace tenon::detail {

namespace kernels::cuda {
/// The largest heads of attention whose sums fit in a thread's registers.
inline constexpr std::int64_t largest_head = 256;
inline constexpr std::int64_t largest_head_for_gradients = 128;
}  // namespace kernels::cuda

/// Throws, naming what is missing, if there is no GPU to use.
std::shared_ptr<const Engines> cuda_engines(const CudaOptions& options);

}  // namespace tenon::detail
