#pragma once

/// The headers in this folder are compiled at run time, with the kernels that Tenon prints. They
/// include nothing of NVIDIA's or of the standard library, which would take longer to compile than
/// the kernels do.
///
/// This one has what only a GPU can do. The tests put a twin in its place, and so run all the rest
/// on the host.

/// Makes the `run` of a namespace a kernel, with the name of that namespace.
#define TENON_KERNEL(name)                                       \
  extern "C" __global__ void __launch_bounds__(name::threads)    \
      tenon_##name(const __grid_constant__ name::Parameters p) { \
    name::run(p);                                                \
  }

/// The shared memory whose size the launch gives.
__device__ inline unsigned char* dynamic_shared_memory() {
  extern __shared__ __align__(16) unsigned char memory[];
  return memory;
}

__device__ inline float from_f16_bits(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

__device__ inline unsigned short to_f16_bits(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

__device__ inline unsigned short to_bf16_bits(float value) {
#if __CUDA_ARCH__ >= 800
  unsigned short bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  const unsigned all = __float_as_uint(value);
  return value != value ? 0x7fff : (all + 0x7fff + (all >> 16 & 1)) >> 16;
#endif
}
