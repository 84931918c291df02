#include "plan/plan.hpp"

namespace tenon::detail {

bool Plan::admits(std::span<const Tensor> tensors, SizeValues& values) const {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const TensorType& type = inputs[i].place.type;
    if (type.dtype.value_or(tensors[i].dtype()) != tensors[i].dtype()) return false;
    if (type.shape.has_rank() && type.shape.rank() != tensors[i].shape().size()) return false;
  }
  const auto size_at = [&](int symbol) {
    const auto [input, axis] = size_axes[symbol];
    return tensors[input].shape()[axis];
  };
  if (sizes && !sizes->admits(std::cref(size_at), values)) return false;
  // This covers the sizes that are constants, and those that share a symbol.
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Shape& shape = inputs[i].place.type.shape;
    if (shape.has_extents() && evaluate(shape, values) != tensors[i].shape()) return false;
  }
  return true;
}

}  // namespace tenon::detail
