#pragma once

/// Everything in a kernel that a GPU and the host do differently. The rest of this folder is plain
/// C++, so the tests run the kernels' own source without a GPU.

#include <cstdint>
#include <cstring>

#include <tenon/core/dtype.hpp>

#ifdef __CUDA_ARCH__
#define TENON_UNROLL(count) _Pragma(TENON_PRAGMA_TEXT(unroll count))
#define TENON_PRAGMA_TEXT(text) #text
#define TENON_IN_LINE __forceinline__
#else
#define TENON_UNROLL(count)
#define TENON_IN_LINE inline
#endif

namespace tenon::detail::kernels::cuda {

/// One block of a launch. Its threads pass values to each other only through `shared`, and only
/// from one phase to the next.
struct Block {
  std::int64_t index;
  /// The number of blocks in the launch.
  std::int64_t count;
  int threads;
  std::byte* shared;

  /// Calls `f(thread)` for each thread.
  template <class F>
  TENON_FN TENON_IN_LINE void each_thread(const F& f) const {
#ifdef __CUDA_ARCH__
    f(static_cast<int>(threadIdx.x));
#else
    for (int thread = 0; thread < threads; ++thread) f(thread);
#endif
  }

  /// `each_thread`, and then a barrier.
  template <class F>
  TENON_FN void phase(const F& f) const {
    each_thread(f);
#ifdef __CUDA_ARCH__
    __syncthreads();
#endif
  }

  /// Calls `f(i)` for this block's share of the indices below `size`.
  template <class F>
  TENON_FN void each_index(std::int64_t size, const F& f) const {
    each_thread([&](int thread) {
      for (std::int64_t i = index * threads + thread; i < size; i += count * threads) f(i);
    });
  }
};

/// The upper half of the product.
TENON_FN inline std::uint64_t multiply_high(std::uint64_t a, std::uint64_t b) {
#ifdef __CUDA_ARCH__
  return __umul64hi(a, b);
#else
  return static_cast<std::uint64_t>(static_cast<__uint128_t>(a) * b >> 64U);
#endif
}

template <class T>
TENON_FN void add_atomically(T* total, T value) {
#ifdef __CUDA_ARCH__
  using Native = std::conditional_t<std::is_integral_v<T>, unsigned long long, T>;
  atomicAdd(reinterpret_cast<Native*>(total), static_cast<Native>(value));
#else
  *total += value;
#endif
}

}  // namespace tenon::detail::kernels::cuda
