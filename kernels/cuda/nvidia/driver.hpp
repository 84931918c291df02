#pragma once

#include <cuda.h>

#include "cuda/nvidia/library.hpp"

namespace tenon::detail::kernels::cuda {

/// The driver's interface. Unlike the CUDA runtime's, it leaves a program nothing to link.
class Driver final : public Library {
 public:
  static const Driver& open() {
    static const Driver driver;
    return driver;
  }

  TENON_IMPORT(cuInit);
  TENON_IMPORT(cuGetErrorString);
  TENON_IMPORT(cuDriverGetVersion);
  TENON_IMPORT(cuDeviceGetCount);
  TENON_IMPORT(cuDeviceGet);
  TENON_IMPORT(cuDeviceGetName);
  TENON_IMPORT(cuDeviceGetAttribute);
  TENON_IMPORT(cuDevicePrimaryCtxRetain);
  TENON_IMPORT(cuDevicePrimaryCtxRelease);
  TENON_IMPORT(cuCtxPushCurrent);
  TENON_IMPORT(cuCtxPopCurrent);

  TENON_IMPORT(cuModuleLoadData);
  TENON_IMPORT(cuModuleUnload);
  TENON_IMPORT(cuModuleGetFunction);
  TENON_IMPORT(cuFuncSetAttribute);
  TENON_IMPORT(cuLaunchKernel);

  TENON_IMPORT(cuMemAlloc);
  TENON_IMPORT(cuMemFree);
  TENON_IMPORT(cuMemAllocHost);
  TENON_IMPORT(cuMemFreeHost);
  TENON_IMPORT(cuMemcpyAsync);
  TENON_IMPORT(cuMemsetD8Async);

  TENON_IMPORT(cuStreamCreate);
  TENON_IMPORT(cuStreamDestroy);
  TENON_IMPORT(cuStreamSynchronize);
  TENON_IMPORT(cuStreamWaitEvent);
  TENON_IMPORT(cuEventCreate);
  TENON_IMPORT(cuEventDestroy);
  TENON_IMPORT(cuEventRecord);
  TENON_IMPORT(cuEventRecordWithFlags);

  TENON_IMPORT(cuStreamIsCapturing);
  TENON_IMPORT(cuStreamBeginCapture);
  TENON_IMPORT(cuStreamEndCapture);
  TENON_IMPORT(cuGraphInstantiate);
  TENON_IMPORT(cuGraphDestroy);
  TENON_IMPORT(cuGraphLaunch);
  TENON_IMPORT(cuGraphExecDestroy);

 private:
  Driver() : Library("NVIDIA's driver", "libcuda.so.1") {}

  const char* explain(int status) const override {
    const char* text = nullptr;
    cuGetErrorString.unchecked(static_cast<CUresult>(status), &text);
    return text != nullptr ? text : "unknown error";
  }
};

inline CUdeviceptr device_pointer(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

}  // namespace tenon::detail::kernels::cuda
