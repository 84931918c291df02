#pragma once

#include <cuda.h>
#include <nvrtc.h>

#include "cuda/nvidia/library.hpp"

namespace tenon::detail::kernels::cuda {

/// NVIDIA's compiler as a library.
class Nvrtc final : public Library {
 public:
  static const Nvrtc& open() {
    static const Nvrtc nvrtc;
    return nvrtc;
  }

  TENON_IMPORT(nvrtcGetErrorString);
  TENON_IMPORT(nvrtcVersion);
  TENON_IMPORT(nvrtcCreateProgram);
  TENON_IMPORT(nvrtcDestroyProgram);
  TENON_IMPORT(nvrtcCompileProgram);
  TENON_IMPORT(nvrtcGetProgramLogSize);
  TENON_IMPORT(nvrtcGetProgramLog);
  TENON_IMPORT(nvrtcGetCUBINSize);
  TENON_IMPORT(nvrtcGetCUBIN);

 private:
  Nvrtc() : Library("NVRTC", "libnvrtc.so." + std::to_string(CUDA_VERSION / 1000)) {}

  const char* explain(int status) const override {
    return nvrtcGetErrorString.unchecked(static_cast<nvrtcResult>(status));
  }
};

}  // namespace tenon::detail::kernels::cuda
