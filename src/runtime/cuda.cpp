#include <tenon/runtime/cuda.hpp>

#include "cuda/engines.hpp"

namespace tenon {

Backend cuda(const CudaOptions& options) { return Backend(detail::cuda_engines(options)); }

}  // namespace tenon
