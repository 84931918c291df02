#pragma once

namespace tenon {

struct CudaOptions {
  /// As CUDA numbers the GPUs.
  int device = 0;
  /// Lets f32 products and convolutions round their inputs to 11 bits, and so use tensor cores.
  bool tf32 = false;
  /// If false, or if cuDNN is not installed, all convolutions go through cuBLAS.
  bool cudnn = true;
};

}  // namespace tenon
