#include <cuda_runtime.h>

#include "cuda/map.hpp"
#include "cuda/map_element.hpp"

namespace tenon::detail::kernels::cuda {
namespace {

constexpr int block_threads = 256;
/// Enough to fill any device. Beyond it, each thread takes several indices.
constexpr std::int64_t most_blocks = 65536;

template <class F>
__global__ void for_each_index(const __grid_constant__ F f, std::int64_t count) {
  const std::int64_t stride = std::int64_t{gridDim.x} * blockDim.x;
  for (std::int64_t i = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count;
       i += stride) {
    f(i);
  }
}

}  // namespace

Step prepare_map(const MapCall& call) {
  const std::int64_t count = call.outputs.front().size();
  const auto blocks = static_cast<unsigned>(std::min(ceil_div(count, block_threads), most_blocks));
  return [=, map = UnboundMap(call)](const Frame& frame) {
    for_each_index<<<blocks, block_threads>>>(map.bind(frame), count);
    const cudaError_t status = cudaGetLastError();
    if (status != cudaSuccess) fail("cannot launch a CUDA kernel: ", cudaGetErrorString(status));
  };
}

int device_count() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}

}  // namespace tenon::detail::kernels::cuda
