#include <tenon/runtime/cuda.hpp>

#include "cuda/engines.hpp"
#include "pass/halves/narrow_halves.hpp"
#include "pass/loops/formation.hpp"
#include "pass/low_precision/narrow_weights.hpp"
#include "runtime/device_passes.hpp"
#include "runtime/gpu/operator_kernels.hpp"
#include "runtime/named_calls.hpp"

namespace tenon {

Backend cuda(const CudaOptions& options) {
  static constexpr detail::DevicePasses passes{
      .kernel_of = detail::cuda_kernel_of,
      .with_narrow_weights = detail::with_narrow_weights_for_gpu,
      .stays_whole = detail::stays_whole_on_gpu,
      .named_call = detail::named_call_on_gpu,
      .form_loops = detail::loops::form_for_gpu,
      .narrow_halves = detail::narrow_halves};
  return Backend(detail::cuda_engines(options), &passes);
}

}  // namespace tenon
