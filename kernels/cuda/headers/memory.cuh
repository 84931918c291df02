#pragma once

/// How a thread finds its elements, and moves several with one instruction.

#include "cuda/headers/scalars.cuh"

/// The device's side of `Divisor` in `device/indexing.hpp`.
struct Divisor {
  i64 size;
  u64 reciprocal;
  u64 shift;

  /// Divides `index`, and returns the remainder.
  __device__ i64 peel(i64& index) const {
    const u64 whole = index;
    index = (__umul64hi(whole, reciprocal) + whole) >> shift;
    return whole - index * size;
  }
};

/// Neighbouring elements, aligned so that each instruction moves up to 16 bytes of them.
template <class T, int Count>
struct alignas(sizeof(T) * Count < 16 ? sizeof(T) * Count : 16) Pack {
  T items[Count];
};

template <int Count, class T>
__device__ bool starts_a_pack(const T* data) {
  return reinterpret_cast<u64>(data) % alignof(Pack<T, Count>) == 0;
}

/// Reads the first `count` of `Width` elements that are `stride` apart. The others become zeros.
template <int Width, class Lane, class T>
__device__ __forceinline__ void load(Lane* values, const T* data, i64 stride, i64 count) {
  Pack<T, Width> pack{};
  if (Width > 1 && stride == 1 && count >= Width && starts_a_pack<Width>(data)) {
    pack = *reinterpret_cast<const Pack<T, Width>*>(data);
  } else if (Width > 1 && stride == 0 && count >= Width) {
    const T item = *data;
#pragma unroll
    for (int i = 0; i < Width; ++i) pack.items[i] = item;
  } else {
#pragma unroll
    for (int i = 0; i < Width; ++i) {
      if (i < count) pack.items[i] = data[i * stride];
    }
  }
#pragma unroll
  for (int i = 0; i < Width; ++i) values[i] = convert<Lane>(pack.items[i]);
}

/// Writes the first `count` of them.
template <int Width, class Lane, class T>
__device__ __forceinline__ void store(const Lane* values, T* data, i64 stride, i64 count) {
  Pack<T, Width> pack;
#pragma unroll
  for (int i = 0; i < Width; ++i) pack.items[i] = convert<T>(values[i]);
  if (Width > 1 && stride == 1 && count >= Width && starts_a_pack<Width>(data)) {
    *reinterpret_cast<Pack<T, Width>*>(data) = pack;
  } else {
#pragma unroll
    for (int i = 0; i < Width; ++i) {
      if (i < count) data[i * stride] = pack.items[i];
    }
  }
}

/// This thread's number in the launch, and how many threads that has.
__device__ inline i64 thread_number() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }
__device__ inline i64 thread_count() { return i64(gridDim.x) * blockDim.x; }
