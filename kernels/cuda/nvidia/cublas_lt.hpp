#pragma once

#include <cublasLt.h>

#include "cuda/nvidia/library.hpp"

namespace tenon::detail::kernels::cuda {

class CublasLt final : public Library {
 public:
  static const CublasLt& open() {
    static const CublasLt library;
    return library;
  }

  TENON_IMPORT(cublasLtGetStatusString);
  TENON_IMPORT(cublasLtCreate);
  TENON_IMPORT(cublasLtDestroy);
  TENON_IMPORT(cublasLtMatmulDescCreate);
  TENON_IMPORT(cublasLtMatmulDescSetAttribute);
  TENON_IMPORT(cublasLtMatmulDescDestroy);
  TENON_IMPORT(cublasLtMatrixLayoutCreate);
  TENON_IMPORT(cublasLtMatrixLayoutSetAttribute);
  TENON_IMPORT(cublasLtMatrixLayoutDestroy);
  TENON_IMPORT(cublasLtMatmulPreferenceCreate);
  TENON_IMPORT(cublasLtMatmulPreferenceSetAttribute);
  TENON_IMPORT(cublasLtMatmulPreferenceDestroy);
  TENON_IMPORT(cublasLtMatmulAlgoGetHeuristic);
  TENON_IMPORT(cublasLtMatmul);

 private:
  CublasLt() : Library("cuBLASLt", "libcublasLt.so." + std::to_string(CUBLAS_VER_MAJOR)) {}

  const char* explain(int status) const override {
    return cublasLtGetStatusString.unchecked(static_cast<cublasStatus_t>(status));
  }
};

}  // namespace tenon::detail::kernels::cuda
