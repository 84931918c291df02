#pragma once

/// Reads the matrices that `engine/narrow_layout.hpp` describes. A thread unpacks a *patch* at a
/// time: 16 steps along the depth, of 4 neighbouring columns.

#include "cuda/headers/memory.cuh"

/// As in `NarrowLayout`.
enum class NarrowKind { f16, bf16, symmetric, byte_zeros, float_zeros };

template <NarrowKind Kind, int Bits>
struct NarrowMatrix {
  const u8* bytes;
  i64 depth;
  i64 columns;
  i64 panel_bytes;
  i64 block_bytes;
  /// Where a panel's zero points start.
  i64 zeros_offset;
  Divisor patches_in_block;

  /// The weight in row `16 * patch + k` and column `left + j` is `values[k][j] * scales[j]`.
  struct Patch {
    f32 values[16][4];
    f32 scales[4];
  };

  __device__ i64 patches() const { return (depth + 15) / 16; }

  __device__ __forceinline__ void unpack(Patch& to, i64 patch, i64 left) const {
    const u8* panel = bytes + left / 16 * panel_bytes;
    const int lane = left % 16;
    if constexpr (Kind == NarrowKind::f16) {
      unpack_halves(to, reinterpret_cast<const f16*>(panel) + lane, patch);
    } else if constexpr (Kind == NarrowKind::bf16) {
      unpack_halves(to, reinterpret_cast<const bf16*>(panel) + lane, patch);
    } else {
      unpack_codes(to, panel, lane, patch);
    }
  }

 private:
  template <class T>
  static __device__ __forceinline__ Pack<T, 4> four_at(const void* start, i64 index) {
    return *reinterpret_cast<const Pack<T, 4>*>(static_cast<const T*>(start) + index);
  }

  template <class T>
  __device__ __forceinline__ void unpack_halves(Patch& to, const T* column, i64 patch) const {
#pragma unroll
    for (int k = 0; k < 16; ++k) {
      const i64 row = 16 * patch + k;
      const Pack<T, 4> four = row < depth ? four_at<T>(column, 16 * row) : Pack<T, 4>{};
#pragma unroll
      for (int j = 0; j < 4; ++j) to.values[k][j] = convert<f32>(four.items[j]);
    }
#pragma unroll
    for (f32& scale : to.scales) scale = 1;
  }

  __device__ __forceinline__ void unpack_codes(Patch& to, const u8* panel, int lane,
                                               i64 patch) const {
    constexpr int codes_in_word = 32 / Bits;
    constexpr int words = 16 / codes_in_word;
    // A code becomes a float by being the mantissa of this one, which is quicker than converting.
    constexpr f32 carrier = 0x1p23F;
    i64 block = patch;
    const int first_word = patches_in_block.peel(block) * words;
    const u8* start = panel + block * block_bytes;
    const Pack<f32, 4> scales = four_at<f32>(start, lane);
    Pack<u32, 4> codes[words];
#pragma unroll
    for (int i = 0; i < words; ++i)
      codes[i] = four_at<u32>(start, 16 * (1 + first_word + i) + lane);
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      to.scales[j] = scales.items[j];
      f32 zero = 1 << (Bits - 1);
      if constexpr (Kind == NarrowKind::byte_zeros)
        zero = four_at<u8>(panel + zeros_offset, 16 * block + lane).items[j];
      if constexpr (Kind == NarrowKind::float_zeros)
        zero = four_at<f32>(panel + zeros_offset, 16 * block + lane).items[j];
#pragma unroll
      for (int k = 0; k < 16; ++k) {
        const int shift = k % 4 * 8 + k % codes_in_word / 4 * Bits;
        const u32 code = codes[k / codes_in_word].items[j] >> shift & ((1 << Bits) - 1);
        const f32 carried = __uint_as_float(__float_as_uint(carrier) | code);
        to.values[k][j] =
            Kind == NarrowKind::float_zeros ? carried - carrier - zero : carried - (carrier + zero);
      }
    }
  }
};

/// A block takes one panel for `Rows` rows of `x`. Its threads share out the depth.
template <class Matrix, int Rows, int Threads>
struct NarrowProduct {
  Matrix matrix;
  const f32* x;
  f32* y;
  i64 rows;
  i64 tasks;
  Divisor row_groups;

  __device__ __forceinline__ void run() const {
    constexpr int slices = Threads / 4;
    __shared__ f32 parts[Rows][slices][16];
    for (i64 task = blockIdx.x; task < tasks; task += gridDim.x) {
      i64 panel = task;
      const i64 top = row_groups.peel(panel) * Rows;
      const int slice = threadIdx.x / 4;
      const int lane = threadIdx.x % 4 * 4;
      f32 sums[Rows][4] = {};
      for (i64 patch = slice; patch < matrix.patches(); patch += slices)
        add_patch(sums, top, patch, 16 * panel + lane);
#pragma unroll
      for (int e = 0; e < 4 * Rows; ++e) parts[e / 4][slice][lane + e % 4] = sums[e / 4][e % 4];
      __syncthreads();

      const int row = threadIdx.x / 16;
      const i64 column = 16 * panel + threadIdx.x % 16;
      if (row < Rows && top + row < rows && column < matrix.columns) {
        f32 sum = 0;
#pragma unroll 16
        for (int i = 0; i < slices; ++i) sum += parts[row][i][threadIdx.x % 16];
        y[(top + row) * matrix.columns + column] = sum;
      }
      __syncthreads();
    }
  }

 private:
  __device__ __forceinline__ void add_patch(f32 (&sums)[Rows][4], i64 top, i64 patch,
                                            i64 left) const {
    typename Matrix::Patch weights;
    matrix.unpack(weights, patch, left);
#pragma unroll
    for (int i = 0; i < Rows; ++i) {
      if (top + i >= rows) break;
      f32 own[16];
      load<16>(own, x + (top + i) * matrix.depth + 16 * patch, 1, matrix.depth - 16 * patch);
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        f32 sum = 0;
#pragma unroll
        for (int k = 0; k < 16; ++k) sum = op::fma(own[k], weights.values[k][j], sum);
        sums[i][j] = op::fma(sum, weights.scales[j], sums[i][j]);
      }
    }
  }
};

/// Writes the weights as a dense matrix of f32, with a thread for each patch.
template <class Matrix>
struct WidenMatrix {
  Matrix matrix;
  f32* to;
  i64 count;
  Divisor patches_in_row;

  __device__ __forceinline__ void run() const {
    for (i64 index = thread_number(); index < count; index += thread_count()) {
      i64 patch = index;
      const i64 left = 4 * patches_in_row.peel(patch);
      typename Matrix::Patch weights;
      matrix.unpack(weights, patch, left);
#pragma unroll
      for (int k = 0; k < 16; ++k) {
        if (16 * patch + k >= matrix.depth) break;
#pragma unroll
        for (int j = 0; j < 4; ++j) weights.values[k][j] *= weights.scales[j];
        store<4>(weights.values[k], to + (16 * patch + k) * matrix.columns + left, 1,
                 matrix.columns - left);
      }
    }
  }
};
