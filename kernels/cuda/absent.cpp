/// The whole back end, in a build without the CUDA Toolkit.

#include "cuda/engines.hpp"
#include "cuda/operators/calls.hpp"

namespace tenon {

std::shared_ptr<const detail::Engines> detail::cuda_engines(const CudaOptions& /*options*/) {
  fail("CUDA needs a build of Tenon with the CUDA Toolkit, and this one was made without it");
}

detail::kernels::cuda::OperatorStep detail::kernels::cuda::prepare_operator(
    const OperatorCall& /*call*/, const Engines& /*engines*/, Scratch& /*scratch*/) {
  fail("there is no GPU in this build");
}

}  // namespace tenon
