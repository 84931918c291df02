#pragma once

#include <cudnn.h>

#include "cuda/nvidia/library.hpp"

namespace tenon::detail::kernels::cuda {

class Cudnn final : public Library {
 public:
  static const Cudnn& open() {
    static const Cudnn cudnn;
    return cudnn;
  }

  TENON_IMPORT(cudnnGetErrorString);
  TENON_IMPORT(cudnnCreate);
  TENON_IMPORT(cudnnDestroy);
  TENON_IMPORT(cudnnSetStream);

  TENON_IMPORT(cudnnBackendCreateDescriptor);
  TENON_IMPORT(cudnnBackendSetAttribute);
  TENON_IMPORT(cudnnBackendFinalize);
  TENON_IMPORT(cudnnBackendGetAttribute);
  TENON_IMPORT(cudnnBackendDestroyDescriptor);
  TENON_IMPORT(cudnnBackendExecute);

 private:
  Cudnn() : Library("cuDNN", "libcudnn.so." + std::to_string(CUDNN_MAJOR)) {}

  const char* explain(int status) const override {
    return cudnnGetErrorString.unchecked(static_cast<cudnnStatus_t>(status));
  }
};

}  // namespace tenon::detail::kernels::cuda
