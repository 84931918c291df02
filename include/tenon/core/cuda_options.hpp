#pragma once

namespace tenon {

/// The options of a GPU back end, as in `cuda({.device = 1, .tf32 = true})`.
struct CudaOptions {
  /// Which GPU to use, as CUDA numbers them.
  int device = 0;
  /// Lets f32 products and convolutions round their inputs to 11 bits, and so use tensor cores.
  bool tf32 = false;
  /// If false, or if cuDNN is not installed, all convolutions go through cuBLAS.
  bool cudnn = true;
  /// Captures repeated runs as CUDA graphs, which start their kernels sooner. CUDA refuses to
  /// synchronise a GPU during a capture, so set this only if no other thread of yours does that.
  bool graphs = false;
};

}  // namespace tenon
