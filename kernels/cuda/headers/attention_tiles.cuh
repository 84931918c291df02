#pragma once

/// The tiles that attention works on, and their products.
///
/// A block owns some rows of the scores, and meets the columns a tile at a time. A warp's share of
/// a tile stays in registers, in the layout of a tensor core's sums: four neighbouring lanes share
/// each row, and hold two of every eight columns each. Plain arithmetic keeps to that layout too.

#include "cuda/headers/tensor_cores.cuh"

/// [batch, heads, steps, size]
template <class T>
struct Heads {
  T* data;
  i64 strides[4];

  __device__ T* row(i64 sequence, int head, int step) const {
    return data + sequence * strides[0] + head * strides[1] + step * strides[2];
  }
  /// Whether rows of this size are made of aligned packs.
  template <int Count>
  __device__ bool has_packs(i64 size) const {
    return strides[3] == 1 && reinterpret_cast<u64>(data) % sizeof(Pack<T, Count>) == 0 &&
           ((size | strides[0] | strides[1] | strides[2]) & (Count - 1)) == 0;
  }
};

/// `Size` and `Width` are those of a key and a value, rounded up to multiples of 16. A warp owns
/// `WarpRows` rows, and a tile has `Columns`.
template <class Element, int Size, int Width, int WarpRows, int Columns, int Threads,
          bool UsesTensorCores>
struct Tiles {
  using T = Element;
  static constexpr int size = Size;
  static constexpr int width = Width;
  static constexpr int rows = Threads / 32 * WarpRows;
  static constexpr int columns = Columns;
  /// How many of a tile's rows and columns one thread holds.
  static constexpr int own_rows = WarpRows / 8;
  static constexpr int own_columns = Columns / 4;
  using Scores = f32[own_rows][own_columns];

  /// The elements in 16 bytes. Each row of shared memory is that much longer, so that eight
  /// neighbouring rows lie in different banks.
  static constexpr int pack = 16 / sizeof(T);

  static __device__ int lane() { return threadIdx.x % 32; }
  static __device__ int warp_top() { return threadIdx.x / 32 * WarpRows; }
  static __device__ int row(int i) { return warp_top() + lane() / 4 + 8 * i; }
  static __device__ int column(int c) { return c / 2 * 8 + lane() % 4 * 2 + c % 2; }
  /// The same for the sums of `accumulate`.
  static __device__ int sum_column(int c) {
    return UsesTensorCores ? column(c) : c / 4 * 16 + lane() % 4 * 4 + c % 4;
  }

  /// Starts to fill `Rows` rows of shared memory. Beyond `count` rows of `length` elements, they
  /// get zeros. `row_at(r)` is where a row of `from` starts.
  template <int Rows, int Length, class RowAt>
  static __device__ __forceinline__ void start_load(T* tile, const Heads<T>& from, int count,
                                                    int length, const RowAt& row_at) {
    if (!from.template has_packs<pack>(length)) {
#pragma unroll 1
      for (int i = threadIdx.x; i < Rows * Length; i += Threads) {
        const int r = i / Length;
        const int c = i % Length;
        tile[r * (Length + pack) + c] =
            r < count && c < length ? row_at(r)[c * from.strides[3]] : T{};
      }
      return;
    }
    constexpr unsigned packs = Length / pack;
#pragma unroll 4
    for (unsigned turn = 0; turn < (Rows * packs + Threads - 1) / Threads; ++turn) {
      const unsigned i = turn * Threads + threadIdx.x;
      const int r = i / packs;
      const int c = i % packs * pack;
      T* to = tile + r * (Length + pack) + c;
      if (r < count && r < Rows && c < length) {
        start_copy(to, row_at(r) + c);
      } else if (r < Rows) {
        *reinterpret_cast<Pack<u32, 4>*>(to) = {};
      }
    }
  }

  /// The products of each of the block's rows in `own` with each row of `tile`.
  template <int Length>
  static __device__ __forceinline__ void multiply(Scores& products, const T* own, const T* tile) {
    constexpr int pitch = Length + pack;
    fill(products, 0);
    if constexpr (UsesTensorCores) {
      own += (warp_top() + lane() % 16) * pitch + lane() / 16 * pack;
      tile += (lane() % 8 + lane() / 16 * 8) * pitch + lane() / 8 % 2 * pack;
#pragma unroll
      for (int k = 0; k < Length; k += 2 * pack) {
        u32 a[own_rows / 2][4];
#pragma unroll
        for (int i = 0; i < own_rows / 2; ++i) load_matrices<false>(a[i], own + 16 * i * pitch + k);
#pragma unroll
        for (int c = 0; c < own_columns; c += 4) {
          u32 b[4];
          load_matrices<false>(b, tile + 4 * c * pitch + k);
          add_blocks(products, c, a, b);
        }
      }
    } else {
#pragma unroll 1
      for (int k = 0; k < Length; k += 4) {
        f32 a[own_rows][4];
#pragma unroll
        for (int i = 0; i < own_rows; ++i) read_four(a[i], own + row(i) * pitch + k);
#pragma unroll
        for (int c = 0; c < own_columns; ++c) {
          f32 b[4];
          read_four(b, tile + column(c) * pitch + k);
#pragma unroll
          for (int e = 0; e < 4 * own_rows; ++e)
            products[e / 4][c] = op::fma(a[e / 4][e % 4], b[e % 4], products[e / 4][c]);
        }
      }
    }
  }

  /// Adds the rows of `tile`, times their weights, to the sums of each own row. Without tensor
  /// cores, the weights pass through `staging`, which has `rows` rows of `Columns + 4`.
  template <int Length>
  static __device__ __forceinline__ void accumulate(f32 (&sums)[own_rows][Length / 4],
                                                    const Scores& weights, const T* tile,
                                                    f32* staging) {
    constexpr int pitch = Length + pack;
    if constexpr (UsesTensorCores && is_same<T, f32>) {
      // A lane must hold steps `n` and `n + 4` of a sum, but has the weights `2 n` and `2 n + 1`.
      // So it takes the rows of the tile in that order too.
      const u32* bits = reinterpret_cast<const u32*>(tile) + column(0) * pitch + lane() / 4;
#pragma unroll
      for (int k = 0; k < own_columns; k += 2) {
        u32 a[own_rows / 2][4];
#pragma unroll
        for (int e = 0; e < 2 * own_rows; ++e)
          a[e / 4][e % 4] = __float_as_uint(weights[e / 4 * 2 + e % 2][k + e / 2 % 2]);
#pragma unroll
        for (int c = 0; c < Length / 4; c += 4) {
          const u32* corner = bits + 4 * k * pitch + 4 * c;
          const u32 b[] = {corner[0], corner[pitch], corner[8], corner[pitch + 8]};
          add_blocks(sums, c, a, b);
        }
      }
    } else if constexpr (UsesTensorCores) {
      tile += lane() % 16 * pitch + lane() / 16 * 8;
#pragma unroll
      for (int k = 0; k < own_columns; k += 4) {
        u32 a[own_rows / 2][4];
#pragma unroll
        for (int e = 0; e < 2 * own_rows; ++e)
          a[e / 4][e % 4] = rounded_pair<T>(&weights[e / 4 * 2 + e % 2][k + e / 2 % 2 * 2]);
#pragma unroll
        for (int c = 0; c < Length / 4; c += 4) {
          u32 b[4];
          load_matrices<true>(b, tile + 4 * k * pitch + 4 * c);
          add_blocks(sums, c, a, b);
        }
      }
    } else {
      for_each([&](int i, int c) { staging[row(i) * (Columns + 4) + column(c)] = weights[i][c]; });
      __syncwarp();
      constexpr int step = Length % 32 == 0 ? 8 : 4;
#pragma unroll
      for (int c = 0; c < Length / 4; c += step) {
        // A tile is summed apart, so that long sums round less.
        f32 parts[own_rows][step] = {};
        add_weighted<pitch>(parts, staging, tile + sum_column(c));
#pragma unroll
        for (int e = 0; e < own_rows * step; ++e)
          sums[e / step][c + e % step] += parts[e / step][e % step];
      }
      __syncwarp();
    }
  }

  /// Writes `scaled(sum)` for this thread's part of a row of `to` that has `length` elements.
  template <int Count, class Out, class Scaled>
  static __device__ __forceinline__ void store_row(const f32 (&sums)[Count], Out* to, int length,
                                                   const Scaled& scaled) {
    const bool has_pairs = length % 2 == 0 && reinterpret_cast<u64>(to) % sizeof(Pack<Out, 2>) == 0;
#pragma unroll
    for (int c = 0; c < Count; c += 2) {
      const Pack<Out, 2> pair{{convert<Out>(scaled(sums[c])), convert<Out>(scaled(sums[c + 1]))}};
      const int at = sum_column(c);
      if (has_pairs && at < length) *reinterpret_cast<Pack<Out, 2>*>(to + at) = pair;
      if (!has_pairs && at < length) to[at] = pair.items[0];
      if (!has_pairs && at + 1 < length) to[at + 1] = pair.items[1];
    }
  }

  /// Calls `f(i, c)` for each of this thread's scores.
  template <class F>
  static __device__ __forceinline__ void for_each(const F& f) {
#pragma unroll
    for (int e = 0; e < own_rows * own_columns; ++e) f(e % own_rows, e / own_rows);
  }
  template <int Count>
  static __device__ __forceinline__ void fill(f32 (&numbers)[own_rows][Count], f32 value) {
#pragma unroll
    for (int e = 0; e < own_rows * Count; ++e) numbers[e / Count][e % Count] = value;
  }
  /// Over the four lanes that share a row.
  static __device__ __forceinline__ f32 row_sum(f32 x) {
    x += __shfl_xor_sync(~0U, x, 1);
    return x + __shfl_xor_sync(~0U, x, 2);
  }
  static __device__ __forceinline__ f32 row_max(f32 x) {
    x = fmaxf(x, __shfl_xor_sync(~0U, x, 1));
    return fmaxf(x, __shfl_xor_sync(~0U, x, 2));
  }

 private:
  static __device__ __forceinline__ void read_four(f32* values, const T* from) {
    const auto four = *reinterpret_cast<const Pack<T, 4>*>(from);
#pragma unroll
    for (int e = 0; e < 4; ++e) values[e] = convert<f32>(four.items[e]);
  }

  /// For 16 columns of the sums, which this thread has from `c` on.
  template <int Count>
  static __device__ __forceinline__ void add_blocks(f32 (&sums)[own_rows][Count], int c,
                                                    const u32 (&a)[own_rows / 2][4], const u32* b) {
#pragma unroll
    for (int i = 0; i < own_rows; i += 2) {
      multiply_add<T>(&sums[i][c], &sums[i + 1][c], a[i / 2], b);
      multiply_add<T>(&sums[i][c + 2], &sums[i + 1][c + 2], a[i / 2], b + 2);
    }
  }

  template <int Pitch, int Count>
  static __device__ __forceinline__ void add_weighted(f32 (&sums)[own_rows][Count],
                                                      const f32* weights, const T* tile) {
#pragma unroll 1
    for (int k = 0; k < Columns; k += 4) {
      Pack<f32, 4> a[own_rows];
#pragma unroll
      for (int i = 0; i < own_rows; ++i)
        a[i] = *reinterpret_cast<const Pack<f32, 4>*>(weights + row(i) * (Columns + 4) + k);
#pragma unroll
      for (int j = 0; j < Count; ++j) {
        f32 b[4];
        read_four(b, tile + (k + j % 4) * Pitch + j / 4 * 16);
#pragma unroll
        for (int e = 0; e < 4 * own_rows; ++e) {
          f32& sum = sums[e / 4][j / 4 * 4 + e % 4];
          sum = op::fma(a[e / 4].items[j % 4], b[e % 4], sum);
        }
      }
    }
  }
};
