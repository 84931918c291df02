#pragma once

/// A test double of NVIDIA's driver and libraries, which runs on the host. It is built under
/// their file names, so the same programs run on it and on a GPU.
///
/// It follows NVIDIA's documentation, and takes the least helpful choice wherever that leaves one:
/// work waits until something depends on it, and fresh memory holds NaN.

#include <bit>
#include <cstdint>
#include <functional>

#include <cuda.h>

namespace tenon::test::gpu {

using Work = std::function<void()>;

/// Adds work to a stream, or to the graph that it is capturing.
void enqueue(CUstream stream, Work work);
bool is_capturing(CUstream stream);
bool has_current_context();
/// Whether all the bytes lie in one allocation of device memory.
bool is_on_device(const void* data, std::int64_t bytes);

/// Fills the ends of a library's workspace with NaN.
void spoil(void* workspace, std::int64_t bytes);

/// What tensor cores keep of a float. Other types pass unchanged.
template <class T>
T as_tf32(T value) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) & ~0x1fffU);
  }
  return value;
}

}  // namespace tenon::test::gpu
