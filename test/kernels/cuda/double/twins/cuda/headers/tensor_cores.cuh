#pragma once

/// The host's twin of `kernels/cuda/headers/tensor_cores.cuh`. It follows the PTX manual's sections
/// on `ldmatrix`, on the fragments of `mma`, and on `cp.async`.

#include "cuda/headers/memory.cuh"

template <bool Transposes>
void load_matrices(u32 (&pairs)[4], const void* row) {
  if (reinterpret_cast<u64>(row) % 16 != 0) __builtin_trap();
  const void* const* rows = tenon_double_show_to_warp(~0U, row);
  const int group = threadIdx.x % 32 >> 2;
  const int first = threadIdx.x % 4 * 2;
  for (int matrix = 0; matrix < 4; ++matrix) {
    const auto element = [&](int column) -> u32 {
      const auto* line = static_cast<const u16*>(rows[8 * matrix + (Transposes ? column : group)]);
      return line[Transposes ? group : column];
    };
    pairs[matrix] = element(first) | element(first + 1) << 16;
  }
  __syncwarp();
}

/// In `mma.m16n8k16`, lane `4 * group + member` holds:
///
///     a[i]   row group + 8 * (i / 2 % 2)             column 2 * member + i % 2 + 8 * (i / 4)
///     b[i]   row 2 * member + i % 2 + 8 * (i / 2)    column group
///     c[i]   row group + 8 * (i / 2)                 column 2 * member + i % 2
template <class T>
void multiply_add(f32* upper, f32* lower, const u32* a, const u32* b) {
  struct Fragments {
    f32 a[8];
    f32 b[4];
  } own;
  for (int i = 0; i < 8; ++i) own.a[i] = convert<f32>(T{u16(a[i / 2] >> i % 2 * 16)});
  for (int i = 0; i < 4; ++i) own.b[i] = convert<f32>(T{u16(b[i / 2] >> i % 2 * 16)});
  const auto* lanes =
      reinterpret_cast<const Fragments* const*>(tenon_double_show_to_warp(~0U, &own));
  for (int i = 0; i < 4; ++i) {
    const int row = (threadIdx.x % 32 >> 2) + 8 * (i / 2);
    const int column = threadIdx.x % 4 * 2 + i % 2;
    f64 sum = 0;
    for (int k = 0; k < 16; ++k) {
      const int member = k % 8 / 2;
      sum += f64{lanes[row % 8 * 4 + member]->a[k % 2 + row / 8 * 2 + k / 8 * 4]} *
             lanes[column * 4 + member]->b[k % 2 + k / 8 * 2];
    }
    (i < 2 ? upper : lower)[i % 2] += sum;
  }
  __syncwarp();
}

/// In `mma.m16n8k8` of TF32, the sums are as above, and:
///
///     a[i]   row group + 8 * (i % 2)    column member + 4 * (i / 2)
///     b[i]   row member + 4 * i         column group
template <>
inline void multiply_add<f32>(f32* upper, f32* lower, const u32* a, const u32* b) {
  const auto rounded = [](u32 bits) {
    const f32 value = __uint_as_float(bits);
    return value != value ? value : __uint_as_float((bits + 0x1000) & ~0x1fffU);
  };
  const f32 own[] = {rounded(a[0]), rounded(a[1]), rounded(a[2]),
                     rounded(a[3]), rounded(b[0]), rounded(b[1])};
  const auto* lanes = reinterpret_cast<const f32* const*>(tenon_double_show_to_warp(~0U, own));
  for (int i = 0; i < 4; ++i) {
    const int row = (threadIdx.x % 32 >> 2) + 8 * (i / 2);
    const int column = threadIdx.x % 4 * 2 + i % 2;
    f64 sum = 0;
    for (int k = 0; k < 8; ++k)
      sum += f64{lanes[row % 8 * 4 + k % 4][row / 8 + k / 4 * 2]} *
             lanes[column * 4 + k % 4][4 + k / 4];
    (i < 2 ? upper : lower)[i % 2] += sum;
  }
  __syncwarp();
}

template <class T>
u32 rounded_pair(const f32* values) {
  return convert<T>(values[0]).bits | u32{convert<T>(values[1]).bits} << 16;
}

/// A copy spoils its target at once, and fills it as late as it may.
struct StartedCopies {
  int count;
  Pack<u32, 4>* to[512];
  const Pack<u32, 4>* from[512];
};
static StartedCopies started_copies[256];

inline void start_copy(void* to, const void* from) {
  StartedCopies& own = started_copies[threadIdx.x];
  if (own.count == 512) __builtin_trap();
  own.from[own.count] = static_cast<const Pack<u32, 4>*>(from);
  *(own.to[own.count++] = static_cast<Pack<u32, 4>*>(to)) = {{~0U, ~0U, ~0U, ~0U}};
}

inline void finish_copies() {
  for (StartedCopies& own = started_copies[threadIdx.x]; own.count > 0;) {
    --own.count;
    *own.to[own.count] = *own.from[own.count];
  }
  __syncthreads();
}

inline bool any_in_block(bool vote) {
  static bool votes[256];
  votes[threadIdx.x] = vote;
  __syncthreads();
  bool any = false;
  for (unsigned thread = 0; thread < blockDim.x && !any; ++thread) any = votes[thread];
  __syncthreads();
  return any;
}

inline f32 fast_exp2(f32 x) { return x < -126 ? 0 : exp2f(x); }
