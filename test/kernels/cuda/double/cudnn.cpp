/// Channels-last convolutions and their gradients.

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include <cudnn.h>

#include "device.hpp"

namespace {

using namespace tenon::test::gpu;
using Triple = std::array<std::int64_t, 3>;

/// A tensor or a filter. Two spatial axes are held as three, with a depth of 1.
struct Described {
  cudnnDataType_t type = CUDNN_DATA_FLOAT;
  int axes = 0;
  std::int64_t count = 0;
  std::int64_t channels = 0;
  Triple space{1, 1, 1};

  cudnnStatus_t set(cudnnTensorFormat_t format, cudnnDataType_t data_type, int rank,
                    const int* sizes) {
    if (format != CUDNN_TENSOR_NHWC || rank < 4 || rank > 5) return CUDNN_STATUS_NOT_SUPPORTED;
    if (*std::min_element(sizes, sizes + rank) <= 0) return CUDNN_STATUS_BAD_PARAM;
    *this = {data_type, rank - 2, sizes[0], sizes[1]};
    std::copy_backward(sizes + 2, sizes + rank, space.end());
    return CUDNN_STATUS_SUCCESS;
  }
  std::int64_t pixels() const { return space[0] * space[1] * space[2]; }
  std::int64_t bytes() const {
    return count * pixels() * channels * (type == CUDNN_DATA_FLOAT ? 4 : 8);
  }
  Triple position(std::int64_t pixel) const {
    return {pixel / space[2] / space[1] % space[0], pixel / space[2] % space[1], pixel % space[2]};
  }
};

}  // namespace

struct cudnnContext {
  CUstream stream = nullptr;
};
struct cudnnTensorStruct : Described {};
struct cudnnFilterStruct : Described {};
struct cudnnConvolutionStruct {
  int axes = 0;
  Triple pad{};
  Triple stride{1, 1, 1};
  Triple dilation{1, 1, 1};
  std::int64_t groups = 1;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

namespace {

constexpr std::size_t workspace_bytes = 1000;
/// The only one that runs here. In all three lists it sums products directly.
constexpr int direct_algorithm = 1;

struct Problem {
  enum Target : std::uint8_t { input, weights, output };

  Described x;
  Described w;
  Described y;
  cudnnConvolutionStruct window;

  bool is_consistent() const {
    bool valid = x.axes == window.axes && w.axes == x.axes && y.axes == x.axes &&
                 w.type == x.type && y.type == x.type && x.count == y.count &&
                 x.channels == w.channels * window.groups && y.channels == w.count &&
                 w.count % window.groups == 0;
    for (int i = 0; i < 3; ++i) {
      const std::int64_t room =
          x.space[i] + 2 * window.pad[i] - ((w.space[i] - 1) * window.dilation[i] + 1);
      valid = valid && room >= 0 && y.space[i] == 1 + room / window.stride[i];
    }
    return valid;
  }

  /// The pixel of `x` that a tap reads for a pixel of `y`, or -1.
  std::int64_t source(std::int64_t pixel, std::int64_t tap) const {
    std::int64_t result = pixel / y.pixels();
    for (int i = 0; i < 3; ++i) {
      const std::int64_t at = y.position(pixel)[i] * window.stride[i] - window.pad[i] +
                              w.position(tap)[i] * window.dilation[i];
      if (at < 0 || at >= x.space[i]) return -1;
      result = result * x.space[i] + at;
    }
    return result;
  }

  template <class T>
  void compute(Target target, const std::array<const void*, 3>& data) const {
    std::array<std::vector<T>, 3> values;
    for (const Target i : {input, weights, output}) {
      values[i].resize(std::array{x, w, y}[i].bytes() / sizeof(T));
      if (i == target) continue;
      std::copy_n(static_cast<const T*>(data[i]), values[i].size(), values[i].begin());
      if (window.math != CUDNN_FMA_MATH)
        std::ranges::transform(values[i], values[i].begin(), as_tf32<T>);
    }
    for (std::int64_t pixel = 0; pixel < y.count * y.pixels(); ++pixel) {
      for (std::int64_t tap = 0; tap < w.pixels(); ++tap) {
        const std::int64_t read = source(pixel, tap);
        for (std::int64_t filter = 0; read >= 0 && filter < w.count; ++filter) {
          const std::int64_t group = filter / (w.count / window.groups);
          add_terms(target, &values[input][read * x.channels + group * w.channels],
                    &values[weights][(filter * w.pixels() + tap) * w.channels],
                    values[output][pixel * y.channels + filter]);
        }
      }
    }
    std::ranges::copy(values[target], static_cast<T*>(const_cast<void*>(data[target])));
  }

  template <class T>
  void add_terms(Target target, T* in, T* weight, T& out) const {
    if (target == output) {
      out += std::transform_reduce(in, in + w.channels, weight, T{});
      return;
    }
    T* sums = target == input ? in : weight;
    const T* other = target == input ? weight : in;
    for (std::int64_t c = 0; c < w.channels; ++c) sums[c] += other[c] * out;
  }

  /// Ranks first an algorithm that is inexact, and then one that is unsupported.
  template <class Ranking, class Algorithm>
  cudnnStatus_t rank(Algorithm fourier, int requested, int* count, Ranking* ranked) const {
    if (!is_consistent()) return CUDNN_STATUS_BAD_PARAM;
    *count = std::min(requested, 3);
    for (int i = 0; i < *count; ++i) {
      ranked[i] = {};
      ranked[i].algo = i == 0 ? fourier : static_cast<Algorithm>(i == 1 ? 0 : direct_algorithm);
      ranked[i].status = i == 1 ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_SUCCESS;
    }
    return CUDNN_STATUS_SUCCESS;
  }

  cudnnStatus_t measure(std::size_t* bytes) const {
    *bytes = workspace_bytes;
    return is_consistent() ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM;
  }

  cudnnStatus_t run(cudnnHandle_t handle, Target target, const std::array<const void*, 3>& data,
                    int algorithm, const void* alpha, const void* beta, void* workspace,
                    std::size_t bytes) const {
    const bool is_float = x.type == CUDNN_DATA_FLOAT;
    const auto factor = [&](const void* held) {
      return is_float ? *static_cast<const float*>(held) : *static_cast<const double*>(held);
    };
    if (algorithm != direct_algorithm || factor(alpha) != 1 || factor(beta) != 0) {
      return CUDNN_STATUS_NOT_SUPPORTED;
    }
    if (!has_current_context() || !is_consistent() || bytes < workspace_bytes ||
        !is_on_device(workspace, workspace_bytes) || !is_on_device(data[input], x.bytes()) ||
        !is_on_device(data[weights], w.bytes()) || !is_on_device(data[output], y.bytes())) {
      return CUDNN_STATUS_BAD_PARAM;
    }
    enqueue(handle->stream, [=, *this] {
      spoil(workspace, workspace_bytes);
      is_float ? compute<float>(target, data) : compute<double>(target, data);
    });
    return CUDNN_STATUS_SUCCESS;
  }
};

template <class T>
cudnnStatus_t create(T** made) {
  *made = new T;
  return CUDNN_STATUS_SUCCESS;
}

template <class T>
cudnnStatus_t destroy(T* made) {
  delete made;
  return CUDNN_STATUS_SUCCESS;
}

using Tensor = cudnnTensorDescriptor_t;
using Filter = cudnnFilterDescriptor_t;
using Window = cudnnConvolutionDescriptor_t;

}  // namespace

const char* cudnnGetErrorString(cudnnStatus_t /*status*/) { return "the test double refuses this"; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return has_current_context() ? create(handle) : CUDNN_STATUS_NOT_INITIALIZED;
}
cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) { return destroy(handle); }
cudnnStatus_t cudnnCreateTensorDescriptor(Tensor* tensor) { return create(tensor); }
cudnnStatus_t cudnnDestroyTensorDescriptor(Tensor tensor) { return destroy(tensor); }
cudnnStatus_t cudnnCreateFilterDescriptor(Filter* filter) { return create(filter); }
cudnnStatus_t cudnnDestroyFilterDescriptor(Filter filter) { return destroy(filter); }
cudnnStatus_t cudnnCreateConvolutionDescriptor(Window* window) { return create(window); }
cudnnStatus_t cudnnDestroyConvolutionDescriptor(Window window) { return destroy(window); }

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetTensorNdDescriptorEx(Tensor tensor, cudnnTensorFormat_t format,
                                           cudnnDataType_t type, int rank, const int* sizes) {
  return tensor->set(format, type, rank, sizes);
}

cudnnStatus_t cudnnSetFilterNdDescriptor(Filter filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int rank, const int* sizes) {
  return filter->set(format, type, rank, sizes);
}

cudnnStatus_t cudnnSetConvolutionNdDescriptor(Window window, int axes, const int* pad,
                                              const int* stride, const int* dilation,
                                              cudnnConvolutionMode_t mode,
                                              cudnnDataType_t /*type*/) {
  if (axes < 2 || axes > 3 || mode != CUDNN_CROSS_CORRELATION) return CUDNN_STATUS_NOT_SUPPORTED;
  if (*std::min_element(pad, pad + axes) < 0) return CUDNN_STATUS_BAD_PARAM;
  window->axes = axes;
  std::copy_backward(pad, pad + axes, window->pad.end());
  std::copy_backward(stride, stride + axes, window->stride.end());
  std::copy_backward(dilation, dilation + axes, window->dilation.end());
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionGroupCount(Window window, int groups) {
  window->groups = groups;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionMathType(Window window, cudnnMathType_t math) {
  window->math = math;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t /*handle*/, Tensor x, Filter w,
                                                     Window window, Tensor y, int requested,
                                                     int* count,
                                                     cudnnConvolutionFwdAlgoPerf_t* ranked) {
  return Problem{*x, *w, *y, *window}.rank(CUDNN_CONVOLUTION_FWD_ALGO_FFT, requested, count,
                                           ranked);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(
    cudnnHandle_t /*handle*/, Filter w, Tensor y, Window window, Tensor x, int requested,
    int* count, cudnnConvolutionBwdDataAlgoPerf_t* ranked) {
  return Problem{*x, *w, *y, *window}.rank(CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT, requested, count,
                                           ranked);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    cudnnHandle_t /*handle*/, Tensor x, Tensor y, Window window, Filter w, int requested,
    int* count, cudnnConvolutionBwdFilterAlgoPerf_t* ranked) {
  return Problem{*x, *w, *y, *window}.rank(CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT, requested, count,
                                           ranked);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t /*handle*/, Tensor x, Filter w,
                                                      Window window, Tensor y,
                                                      cudnnConvolutionFwdAlgo_t /*algorithm*/,
                                                      std::size_t* bytes) {
  return Problem{*x, *w, *y, *window}.measure(bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(
    cudnnHandle_t /*handle*/, Filter w, Tensor y, Window window, Tensor x,
    cudnnConvolutionBwdDataAlgo_t /*algorithm*/, std::size_t* bytes) {
  return Problem{*x, *w, *y, *window}.measure(bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t /*handle*/, Tensor x, Tensor y, Window window, Filter w,
    cudnnConvolutionBwdFilterAlgo_t /*algorithm*/, std::size_t* bytes) {
  return Problem{*x, *w, *y, *window}.measure(bytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha, Tensor x,
                                      const void* x_data, Filter w, const void* w_data,
                                      Window window, cudnnConvolutionFwdAlgo_t algorithm,
                                      void* workspace, std::size_t bytes, const void* beta,
                                      Tensor y, void* y_data) {
  return Problem{*x, *w, *y, *window}.run(handle, Problem::output, {x_data, w_data, y_data},
                                          algorithm, alpha, beta, workspace, bytes);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha, Filter w,
                                           const void* w_data, Tensor y, const void* y_data,
                                           Window window, cudnnConvolutionBwdDataAlgo_t algorithm,
                                           void* workspace, std::size_t bytes, const void* beta,
                                           Tensor x, void* x_data) {
  return Problem{*x, *w, *y, *window}.run(handle, Problem::input, {x_data, w_data, y_data},
                                          algorithm, alpha, beta, workspace, bytes);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void* alpha, Tensor x,
                                             const void* x_data, Tensor y, const void* y_data,
                                             Window window,
                                             cudnnConvolutionBwdFilterAlgo_t algorithm,
                                             void* workspace, std::size_t bytes, const void* beta,
                                             Filter w, void* w_data) {
  return Problem{*x, *w, *y, *window}.run(handle, Problem::weights, {x_data, w_data, y_data},
                                          algorithm, alpha, beta, workspace, bytes);
}
