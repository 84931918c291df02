#pragma once

/// Gives a kernel-form operator a CUDA kernel. Operators of the other forms run on a GPU as they
/// are.

#include <tenon/op/kernel_dispatch.hpp>

/// What `cudaStream_t` points to.
struct CUstream_st;  // NOLINT(readability-identifier-naming)

namespace tenon {

/// A dense, row-major tensor in a GPU's memory.
template <class T>
struct DeviceView {
  T* data;
  Ints shape;
  std::int64_t size;
};

namespace detail {

/// The property that `cuda_kernel` attaches.
struct CudaKernel {
  void (*launch)(const void* descriptor, void* stream, std::span<const RawTensor> inputs,
                 std::span<const RawTensor> outputs);
};

/// Tells `KernelDispatch` how to make the view of a port.
struct DeviceViews {
  template <class T, int Rank>
  static DeviceView<T> of(const RawTensor& raw) {
    return {static_cast<T*>(raw.data), *raw.shape, product(*raw.shape)};
  }
};

template <class D, class Launch>
void launch_kernel(const void* op, void* stream, std::span<const RawTensor> inputs,
                   std::span<const RawTensor> outputs) {
  KernelDispatch<D, DeviceViews>::run(inputs, outputs, [&](auto&... views) {
    Launch{}(self<D>(op), static_cast<CUstream_st*>(stream), views...);
  });
#ifdef __CUDACC__
  const cudaError_t status = cudaGetLastError();
  require(status == cudaSuccess, "its CUDA launch failed: ", cudaGetErrorString(status));
#endif
}

}  // namespace detail

/// Lets a kernel-form `D` run on a GPU, where it would otherwise fall back to the CPU:
/// `registry | cuda_kernel<D>([](const D& op, cudaStream_t stream, auto x, auto y) { ... })`.
///
/// The function gets a DeviceView for each port. It must only add work to `stream`, since that work
/// may be recorded once and replayed.
template <class D, class Launch, int Level = 10>
constexpr auto cuda_kernel(Launch /*launch*/, Priority<Level> level = {}) {
  return with<D>(detail::CudaKernel{&detail::launch_kernel<D, Launch>}, level);
}

/// The type that `cuda_kernel<D>` returns at its default priority. A header needs it to declare a
/// function that a `.cu` file defines.
template <class D>
using CudaKernelFor = decltype(with<D>(detail::CudaKernel{}));

}  // namespace tenon
