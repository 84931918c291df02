#pragma once

/// What the kernels that `cuda/loops` prints are made of.

#include "cuda/headers/fault.cuh"
#include "cuda/headers/memory.cuh"

/// Repeats a statement for the elements that a thread holds. Unrolled, each has a register.
#define TENON_EACH(count, step) _Pragma("unroll") for (int e = 0; e < (count); e += (step))

/// Threads that share one task. Up to 32 are part of a warp, and more are a whole block.
template <int Size>
struct Team {
  __device__ static int lane() { return threadIdx.x % Size; }
  __device__ static u64 number() { return u64(thread_number()) / Size; }
  __device__ static u64 count() { return u64(thread_count()) / Size; }

  __device__ static void barrier() {
    if constexpr (Size > 32) {
      __syncthreads();
    } else {
      __syncwarp(mask());
    }
  }

  /// Gives every lane the total of all their values.
  template <class T, class Merge>
  __device__ __forceinline__ static T combine(T value, Merge merge) {
    value = butterfly<(Size < 32 ? Size : 32)>(value, merge);
    if constexpr (Size > 32) {
      __shared__ T of_warps[Size / 32];
      if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = value;
      __syncthreads();
      value = butterfly<Size / 32>(of_warps[threadIdx.x % (Size / 32)], merge);
      __syncthreads();
    }
    return value;
  }

 private:
  __device__ static unsigned mask() {
    if constexpr (Size >= 32) {
      return ~0U;
    } else {
      return ((1U << Size) - 1) << (threadIdx.x % 32 / Size * Size);
    }
  }

  template <int Lanes, class T, class Merge>
  __device__ __forceinline__ static T butterfly(T value, Merge merge) {
#pragma unroll
    for (int flip = Lanes / 2; flip > 0; flip /= 2)
      value = merge(value, __shfl_xor_sync(mask(), value, flip));
    return value;
  }
};

/// A thread's error. It goes on with zeros, and reports once, at its end.
struct Fault {
  static constexpr i64 no_terms = -1;

  bool has_happened = false;
  i64 index = 0;
  i64 extent = 0;

  __device__ void report(const FaultLine& line) const {
    if (has_happened) line.report(index, extent);
  }
};

/// As in `tenon/core/boundary.hpp`.
enum class Boundary { checked, strict, zero, clamp, wrap, reflect };

/// An element of a dense array, which is found axis by axis: `Place().at(i, 4).at(j, 8)`.
struct Place {
  /// If not, reading gives zero and writing does nothing.
  bool exists = true;
  i64 offset = 0;

  /// For a position that is known to be within range.
  __device__ __forceinline__ Place at(i64 position, i64 size) const {
    return {exists, i64(u64(offset) * size + position)};
  }

  template <Boundary Rule>
  __device__ __forceinline__ Place at(i64 position, i64 size, Fault& fault) const {
    i64 inside = position;
    if (Rule == Boundary::checked && position < 0) inside += size;
    if (Rule > Boundary::zero && size > 0 && u64(position) >= u64(size))
      inside = folded<Rule>(position, size);
    const bool is_inside = u64(inside) < u64(size);
    if (Rule != Boundary::zero && exists && !is_inside) fault = {true, position, size};
    return Place{exists && is_inside, offset}.at(inside, size);
  }

  template <class Lane, class T>
  __device__ __forceinline__ Lane read(const T* array) const {
    return exists ? convert<Lane>(array[offset]) : 0;
  }
  template <class Lane, class T>
  __device__ __forceinline__ void set(T* array, Lane value) const {
    if (exists) array[offset] = convert<T>(value);
  }
  template <class Lane, class T>
  __device__ __forceinline__ void add(T* array, Lane value) const {
    set(array, op::add(read<Lane>(array), value));
  }
  template <class Lane>
  __device__ __forceinline__ void add_atomically(Lane* array, Lane value) const {
    if (!exists) return;
    if constexpr (is_real<Lane>) {
      atomicAdd(array + offset, value);
    } else {
      atomicAdd(reinterpret_cast<u64*>(array + offset), u64(value));
    }
  }

  // These move up to `count` elements from here on. `IsPacked` promises that they are adjacent and
  // aligned, and that all or none of them exist.
  template <int Width, bool IsPacked, class Lane, class T>
  __device__ __forceinline__ void read(const T* array, Lane* values, i64 stride, i64 count) const {
    if constexpr (IsPacked) {
      Pack<T, Width> pack{};
      if (exists) pack = *reinterpret_cast<const Pack<T, Width>*>(array + offset);
      TENON_EACH(Width, 1) values[e] = convert<Lane>(pack.items[e]);
    } else {
      load<Width>(values, array + offset, stride, exists ? count : 0);
    }
  }
  template <int Width, bool IsPacked, class Lane, class T>
  __device__ __forceinline__ void set(T* array, const Lane* values, i64 stride, i64 count) const {
    if constexpr (IsPacked) {
      Pack<T, Width> pack;
      TENON_EACH(Width, 1) pack.items[e] = convert<T>(values[e]);
      if (exists) *reinterpret_cast<Pack<T, Width>*>(array + offset) = pack;
    } else {
      store<Width>(values, array + offset, stride, exists ? count : 0);
    }
  }

 private:
  template <Boundary Rule>
  __device__ static i64 folded(i64 position, i64 size) {
    if (Rule == Boundary::clamp || size == 1) return position < 0 ? 0 : size - 1;
    const i64 period = Rule == Boundary::wrap ? size : 2 * size - 2;
    const i64 phase = position % period + (position % period < 0 ? period : 0);
    return phase < size ? phase : period - phase;
  }
};
