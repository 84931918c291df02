/// The whole back end, in a build without the CUDA Toolkit.

#include "cuda/engines.hpp"

namespace tenon {

std::shared_ptr<const detail::Engines> detail::cuda_engines(const CudaOptions& /*options*/) {
  fail("CUDA needs a build of Tenon with the CUDA Toolkit, and this one was made without it");
}

}  // namespace tenon
