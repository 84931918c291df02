#pragma once

#include <span>

#include <tenon/op/op.hpp>

namespace tenon::detail {

using RawTensors = std::span<const RawTensor>;

/// The elements of a kernel's operand, which must be of `T`.
template <class T>
std::span<T> elements_as(const RawTensor& tensor) {
  return {static_cast<T*>(tensor.data), static_cast<std::size_t>(product(*tensor.shape))};
}

inline RawTensor raw(const Tensor& tensor) {
  return {tensor.data(), &tensor.shape(), tensor.dtype()};
}

}  // namespace tenon::detail
