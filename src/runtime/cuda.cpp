#include <tenon/runtime/cuda.hpp>

#include "cuda/engines.hpp"
#include "pass/halves/narrow_halves.hpp"
#include "pass/loops/formation.hpp"
#include "runtime/device_passes.hpp"
#include "runtime/gpu/operator_kernels.hpp"

namespace tenon {

Backend cuda(const CudaOptions& options) {
  static constexpr detail::DevicePasses passes{.kernel_of = detail::cuda_kernel_of,
                                               .form_loops = detail::loops::form_for_gpu,
                                               .narrow_halves = detail::narrow_halves};
  return Backend(detail::cuda_engines(options), &passes);
}

}  // namespace tenon
