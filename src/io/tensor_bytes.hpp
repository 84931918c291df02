#pragma once

#include <string_view>

#include <tenon/core/tensor.hpp>

namespace tenon::detail {

/// A tensor from little-endian elements, whose count is checked before anything is allocated.
Tensor tensor_from_bytes(DType dtype, const Ints& shape, std::string_view bytes);

inline std::string_view bytes_of(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data()),
          static_cast<std::size_t>(tensor.byte_size())};
}

}  // namespace tenon::detail
