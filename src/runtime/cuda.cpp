#include <tenon/runtime/cuda.hpp>

#include "cuda/engines.hpp"
#include "pass/loops/formation.hpp"
#include "runtime/device_passes.hpp"

namespace tenon {

Backend cuda(const CudaOptions& options) {
  static constexpr detail::DevicePasses passes{.form_loops = detail::loops::form_for_gpu};
  return Backend(detail::cuda_engines(options), &passes);
}

}  // namespace tenon
