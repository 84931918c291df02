#pragma once

#include <cublas_v2.h>

#include "cuda/nvidia/library.hpp"

namespace tenon::detail::kernels::cuda {

class Cublas final : public Library {
 public:
  static const Cublas& open() {
    static const Cublas cublas;
    return cublas;
  }

  TENON_IMPORT(cublasGetStatusString);
  TENON_IMPORT(cublasCreate);
  TENON_IMPORT(cublasDestroy);
  TENON_IMPORT(cublasSetMathMode);
  TENON_IMPORT(cublasSetStream);
  TENON_IMPORT(cublasSetWorkspace);
  TENON_IMPORT(cublasGemmEx_64);
  TENON_IMPORT(cublasGemmStridedBatchedEx_64);

 private:
  Cublas() : Library("cuBLAS", "libcublas.so." + std::to_string(CUBLAS_VER_MAJOR)) {}

  const char* explain(int status) const override {
    return cublasGetStatusString.unchecked(static_cast<cublasStatus_t>(status));
  }
};

}  // namespace tenon::detail::kernels::cuda
