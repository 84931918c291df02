/// Contexts and memory.

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>

#include "counts.hpp"
#include "device.hpp"

tenon::test::DriverCalls<std::atomic<int>> tenon_double_calls;

struct CUctx_st {};

namespace tenon::test::gpu {
namespace {

constexpr std::size_t capacity = std::size_t{2} << 30;

CUctx_st primary_context;
thread_local int context_depth = 0;

std::mutex mutex;
/// The size of each, by its address.
std::map<CUdeviceptr, std::size_t> allocations;

}  // namespace

bool has_current_context() { return context_depth > 0; }

bool is_on_device(const void* data, std::int64_t bytes) {
  const auto start = reinterpret_cast<CUdeviceptr>(data);
  const std::scoped_lock lock(mutex);
  auto found = allocations.upper_bound(start);
  if (found == allocations.begin()) return false;
  --found;
  return start + bytes <= found->first + found->second;
}

void spoil(void* workspace, std::int64_t bytes) {
  const std::int64_t end = std::min<std::int64_t>(bytes, 4096);
  std::fill_n(static_cast<std::byte*>(workspace), end, std::byte{0xff});
  std::fill_n(static_cast<std::byte*>(workspace) + bytes - end, end, std::byte{0xff});
}

extern "C" {

CUresult cuInit(unsigned /*flags*/) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return visible != nullptr && *visible == '\0' ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  *text = error == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory"
          : error == CUDA_ERROR_NO_DEVICE   ? "no CUDA-capable device is detected"
                                            : "the test double refuses this";
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  *count = 1;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return ordinal == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char* name, int length, CUdevice /*device*/) {
  name[std::string_view("test double").copy(name, length - 1)] = '\0';
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  // A test sets this to stand for another GPU than an H100.
  const char* chosen = std::getenv("TENON_DOUBLE_CAPABILITY");
  const int capability = chosen != nullptr ? std::stoi(chosen) : 90;
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = capability / 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = capability % 10; break;
    default: return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice /*device*/) {
  *context = &primary_context;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice /*device*/) { return CUDA_SUCCESS; }

CUresult cuCtxPushCurrent(CUcontext context) {
  if (context != &primary_context) return CUDA_ERROR_INVALID_CONTEXT;
  ++context_depth;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* /*context*/) {
  if (context_depth == 0) return CUDA_ERROR_INVALID_CONTEXT;
  --context_depth;
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t bytes) {
  if (!has_current_context()) return CUDA_ERROR_INVALID_CONTEXT;
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  void* memory = nullptr;
  if (bytes > capacity || posix_memalign(&memory, 256, bytes) != 0) return CUDA_ERROR_OUT_OF_MEMORY;
  ++tenon_double_calls.allocations;
  std::memset(memory, 0xff, bytes);
  *address = reinterpret_cast<CUdeviceptr>(memory);
  const std::scoped_lock lock(mutex);
  allocations[*address] = bytes;
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  const std::scoped_lock lock(mutex);
  if (allocations.erase(address) == 0) return CUDA_ERROR_INVALID_VALUE;
  std::free(std::bit_cast<void*>(address));
  return CUDA_SUCCESS;
}

CUresult cuMemAllocHost(void** memory, std::size_t bytes) {
  *memory = std::malloc(bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* memory) {
  std::free(memory);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  if (!has_current_context()) return CUDA_ERROR_INVALID_CONTEXT;
  auto* target = std::bit_cast<void*>(to);
  const auto* source = std::bit_cast<const void*>(from);
  int sides_on_device = 0;
  for (const void* side : {source, static_cast<const void*>(target)}) {
    if (!is_on_device(side, 1)) continue;
    if (!is_on_device(side, static_cast<std::int64_t>(bytes))) return CUDA_ERROR_INVALID_VALUE;
    ++sides_on_device;
  }
  // A copy of pageable memory may wait for the stream, which a capture forbids.
  if (sides_on_device < 2 && is_capturing(stream)) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  ++tenon_double_calls.copies;
  enqueue(stream, [=] { std::memcpy(target, source, bytes); });
  return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, std::size_t bytes, CUstream stream) {
  if (!has_current_context()) return CUDA_ERROR_INVALID_CONTEXT;
  auto* target = std::bit_cast<void*>(to);
  if (!is_on_device(target, static_cast<std::int64_t>(bytes))) return CUDA_ERROR_INVALID_VALUE;
  enqueue(stream, [=] { std::memset(target, value, bytes); });
  return CUDA_SUCCESS;
}

}  // extern "C"

}  // namespace tenon::test::gpu
