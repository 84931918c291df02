#pragma once

#include <string_view>

#include <tenon/core/tensor.hpp>

#include "io/input_file.hpp"

namespace tenon::detail {

/// A tensor from little-endian elements, whose count is checked before anything is allocated.
Tensor tensor_from_bytes(DType dtype, const Ints& shape, std::string_view bytes);
/// The same from a part of a file, which is read straight into the tensor.
Tensor tensor_from_file(DType dtype, const Ints& shape, const InputFile& file, std::int64_t offset,
                        std::int64_t size);

/// Files hold elements of under 8 bits several to a byte, the first in the lowest bits.
Tensor unpacked(DType dtype, const Ints& shape, const Tensor& bytes);
/// The reverse. A tensor of wider elements is returned as it is.
Tensor packed(const Tensor& tensor);

inline std::string_view bytes_of(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data()),
          static_cast<std::size_t>(tensor.byte_size())};
}

}  // namespace tenon::detail
