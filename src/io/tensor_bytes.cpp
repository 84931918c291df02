#include "io/tensor_bytes.hpp"

#include <bit>

#include "core/limits.hpp"

namespace tenon::detail {

static_assert(std::endian::native == std::endian::little, "files are read as they lie in memory");

Tensor tensor_from_bytes(DType dtype, const Ints& shape, std::string_view bytes) {
  const TensorType type{dtype, shape};
  check_extent({}, type.shape);
  const std::int64_t needed = type.byte_size();
  require(std::ssize(bytes) == needed, std::ssize(bytes) < needed ? "it is truncated: " : "", type,
          " takes ", needed, " bytes, but there are ", bytes.size());
  Tensor tensor = Tensor::uninitialised(dtype, shape);
  if (dtype == DType::boolean) {
    std::ranges::transform(bytes, tensor.values<bool>().begin(), [](char c) { return c != 0; });
  } else {
    bytes.copy(reinterpret_cast<char*>(tensor.data()), bytes.size());
  }
  return tensor;
}

}  // namespace tenon::detail
