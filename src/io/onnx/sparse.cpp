#include "io/onnx/sparse.hpp"

#include "core/limits.hpp"
#include "io/onnx/wire.hpp"

namespace tenon::detail::onnx {
namespace {

enum SparseField : std::uint8_t { sparse_values = 1, sparse_indices = 2, sparse_dims = 3 };

}  // namespace

std::string_view sparse_tensor_name(std::string_view message) {
  return tensor_name(bytes_at(message, sparse_values));
}

Tensor decode_sparse_tensor(std::string_view message, SourceFiles& files, const Limits& limits) {
  std::vector<std::int64_t> shape;
  for_each_field(message, [&](const Field& field) {
    if (field.number() == sparse_dims) field.append_to(shape);
  });
  const Tensor stored = decode_tensor(bytes_at(message, sparse_values), files);
  check_table(limits, stored.dtype(), Ints::from(shape));
  Tensor dense(stored.dtype(), Ints::from(shape));
  if (stored.size() == 0) return dense;

  // Each value has an index for every axis, or one into all elements.
  const Tensor places = decode_tensor(bytes_at(message, sparse_indices), files);
  const Ints axes = places.shape().size() == 2 ? dense.shape() : Ints{dense.size()};
  require(places.size() == stored.size() * axes.size(), "it has ", stored.size(),
          " values, but indices of shape ", places.shape());
  auto index = places.values<std::int64_t>().begin();
  const int width = size_of(stored.dtype());
  for (std::int64_t i = 0; i < stored.size(); ++i) {
    std::int64_t position = 0;
    for (const std::int64_t size : axes) {
      require(*index >= 0 && *index < size, "index ", *index, " is out of range for size ", size);
      position = position * size + *index++;
    }
    std::copy_n(stored.data() + i * width, width, dense.data() + position * width);
  }
  return dense;
}

}  // namespace tenon::detail::onnx
