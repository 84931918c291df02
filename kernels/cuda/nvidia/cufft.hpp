#pragma once

#include <cufft.h>

#include "cuda/nvidia/library.hpp"

namespace tenon::detail::kernels::cuda {

class Cufft final : public LateLibrary {
 public:
  static const Cufft& open() {
    static const Cufft cufft;
    return cufft;
  }

  TENON_IMPORT(cufftCreate);
  TENON_IMPORT(cufftDestroy);
  TENON_IMPORT(cufftSetAutoAllocation);
  TENON_IMPORT(cufftMakePlanMany64);
  TENON_IMPORT(cufftSetStream);
  TENON_IMPORT(cufftSetWorkArea);
  TENON_IMPORT(cufftExecC2C);
  TENON_IMPORT(cufftExecR2C);
  TENON_IMPORT(cufftExecC2R);
  TENON_IMPORT(cufftExecZ2Z);
  TENON_IMPORT(cufftExecD2Z);
  TENON_IMPORT(cufftExecZ2D);

 private:
  Cufft() : LateLibrary("cuFFT", "libcufft.so." + std::to_string(CUFFT_VER_MAJOR)) {}

  const char* explain(int status) const override {
    switch (status) {
      case CUFFT_ALLOC_FAILED: return "out of memory";
      case CUFFT_INVALID_SIZE: return "cuFFT does not take this size";
      default: return "see cufftResult";
    }
  }
};

}  // namespace tenon::detail::kernels::cuda
