#include "io/tensor_bytes.hpp"

#include <bit>

#include "core/limits.hpp"

namespace tenon::detail {

static_assert(std::endian::native == std::endian::little, "files are read as they lie in memory");

namespace {

template <class Read>
Tensor read_tensor(DType dtype, const Ints& shape, std::int64_t size, const Read& read) {
  const TensorType type{dtype, shape};
  check_extent({}, type.shape);
  const std::int64_t needed = type.byte_size();
  require(size == needed, size < needed ? "it is truncated: " : "", type, " takes ", needed,
          " bytes, but there are ", size);
  Tensor tensor = Tensor::uninitialised(dtype, shape);
  const std::span<char> bytes(reinterpret_cast<char*>(tensor.data()), size);
  read(bytes);
  if (dtype == DType::boolean) {
    for (char& byte : bytes) byte = static_cast<char>(byte != 0);
  }
  return tensor;
}

}  // namespace

Tensor tensor_from_bytes(DType dtype, const Ints& shape, std::string_view bytes) {
  return read_tensor(dtype, shape, std::ssize(bytes),
                     [&](std::span<char> into) { bytes.copy(into.data(), into.size()); });
}

Tensor tensor_from_file(DType dtype, const Ints& shape, const InputFile& file, std::int64_t offset,
                        std::int64_t size) {
  file.check_holds(offset, size);
  return read_tensor(dtype, shape, size, [&](std::span<char> into) { file.read(offset, into); });
}

Tensor unpacked(DType dtype, const Ints& shape, const Tensor& bytes) {
  const int width = bit_width(dtype);
  Tensor tensor = Tensor::uninitialised(dtype, shape);
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    tensor.data()[i] =
        (bytes.data()[i * width / 8] >> (i * width % 8)) & std::byte((1 << width) - 1);
  }
  return tensor;
}

Tensor packed(const Tensor& tensor) {
  const int width = bit_width(tensor.dtype());
  if (width >= 8) return tensor;
  Tensor bytes(DType::u8, {ceil_div(tensor.size(), 8 / width)});
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    bytes.data()[i * width / 8] |= (tensor.data()[i] & std::byte((1 << width) - 1))
                                   << (i * width % 8);
  }
  return bytes;
}

}  // namespace tenon::detail
