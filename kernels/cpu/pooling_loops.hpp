#pragma once

#include "cpu/inner_loops.hpp"

namespace tenon::detail::kernels::simd {

/// These are not among the `InnerLoops`, so that a program that never pools does not link them.
struct PoolingLoops {
  void (*max)(const WindowRun&);
  void (*mean)(const WindowRun&);
  void (*max_gradient)(const UnpoolRun&);
  void (*mean_gradient)(const UnpoolRun&);
};

extern const PoolingLoops baseline_pooling;
extern const PoolingLoops avx2_pooling;
extern const PoolingLoops avx512_pooling;

}  // namespace tenon::detail::kernels::simd
