#pragma once

/// The instructions that tiled products are made of. As with `gpu.cuh`, the tests put a twin in its
/// place. All lanes of a warp must call `load_matrices` and `multiply_add` together, and those need
/// sm_80 or later.

#include "cuda/headers/memory.cuh"

/// `ldmatrix`: reads four matrices of 8 by 8 halves from shared memory. Lane `8 * i + r` gives the
/// address of row `r` of matrix `i`. Of each matrix, or of its transpose, lane `4 * r + c` gets the
/// elements `2 * c` and `2 * c + 1` of row `r`.
template <bool Transposes>
__device__ __forceinline__ void load_matrices(u32 (&pairs)[4], const void* row) {
  const u32 address = __cvta_generic_to_shared(row);
  if constexpr (Transposes) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(address));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(address));
  }
}

#define TENON_MMA(shape, type, a, b)                                             \
  asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type           \
               ".f32 "                                                           \
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])  \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

/// A tensor core would only cut the lowest bits off.
__device__ __forceinline__ u32 rounded_to_tf32(u32 bits) {
  u32 rounded;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(__uint_as_float(bits)));
  return rounded;
}

/// Adds `a` times the transpose of `b` to 16 by 8 sums. All are in blocks of 8 rows, of which each
/// lane holds two sums, and as above two halves or one f32. The four of `a` go column by column.
template <class T>
__device__ __forceinline__ void multiply_add(f32* upper, f32* lower, const u32* a, const u32* b) {
  if constexpr (is_same<T, f16>) {
    TENON_MMA("m16n8k16", "f16", a, b);
  } else if constexpr (is_same<T, bf16>) {
    TENON_MMA("m16n8k16", "bf16", a, b);
  } else {
    const u32 left[] = {rounded_to_tf32(a[0]), rounded_to_tf32(a[1]), rounded_to_tf32(a[2]),
                        rounded_to_tf32(a[3])};
    const u32 right[] = {rounded_to_tf32(b[0]), rounded_to_tf32(b[1])};
    TENON_MMA("m16n8k8", "tf32", left, right);
  }
}

/// Rounds two neighbours into one register. It needs sm_80 too.
template <class T>
__device__ __forceinline__ u32 rounded_pair(const f32* values) {
  u32 pair;
  if constexpr (is_same<T, f16>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(values[1]), "f"(values[0]));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(values[1]), "f"(values[0]));
  }
  return pair;
}

/// Starts to copy 16 aligned bytes to shared memory.
__device__ __forceinline__ void start_copy(void* to, const void* from) {
#if __CUDA_ARCH__ >= 800
  const u32 address = __cvta_generic_to_shared(to);
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(from) : "memory");
#else
  *static_cast<Pack<u32, 4>*>(to) = *static_cast<const Pack<u32, 4>*>(from);
#endif
}

/// A barrier for the block, after which all the copies that it has started are done.
__device__ __forceinline__ void finish_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
  __syncthreads();
}

/// A barrier for the block, which tells whether any of its threads has voted true.
__device__ __forceinline__ bool any_in_block(bool vote) { return __syncthreads_or(vote) != 0; }

/// Within 2 units in the last place. What would be subnormal is 0.
__device__ __forceinline__ f32 fast_exp2(f32 x) {
  f32 y;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
  return y;
}
