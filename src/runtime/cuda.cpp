#include <tenon/ops/structural.hpp>
#include <tenon/runtime/cuda.hpp>

#include "cuda/engines.hpp"
#include "pass/halves/narrow_halves.hpp"
#include "runtime/device_passes.hpp"

namespace tenon {

Backend cuda(const CudaOptions& options) {
  static constexpr detail::DevicePasses passes{.form_loops = ops::LoopProgram::form,
                                               .narrow_halves = detail::narrow_halves};
  return Backend(detail::cuda_engines(options), &passes);
}

}  // namespace tenon
