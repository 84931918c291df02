#pragma once

/// Reshapes, transposes and broadcasts an operand by changing only its shape and strides.

#include <tenon/core/permutation.hpp>

#include "engine/operand.hpp"

namespace tenon::detail {

inline Operand constant_operand(const Tensor& tensor) {
  return {{.constant = tensor.storage()}, tensor.dtype(), tensor.shape()};
}

/// Gives a dense operand another shape.
inline Operand reshaped(const Operand& dense, const Ints& shape) {
  return {dense.address, dense.dtype, shape};
}

/// Views a dense operand in three axes: all that come before axis `first`, those from `first` up to
/// `last`, and all that come after.
inline Operand grouped(const Operand& dense, int first, int last) {
  const Ints& shape = dense.shape;
  return reshaped(dense, {product(shape.slice(0, first)), product(shape.slice(first, last)),
                          product(shape.slice(last, shape.size()))});
}

inline Operand transposed(const Operand& operand, const Permutation& order) {
  return {operand.address, operand.dtype, order(operand.shape), order(operand.strides)};
}

inline Operand broadcast_to(const Operand& operand, const Ints& shape) {
  const int added = shape.size() - operand.shape.size();
  Ints strides = Ints::filled(shape.size(), 0);
  for (int i = 0; i < operand.shape.size(); ++i) {
    if (operand.shape[i] == shape[added + i]) strides[added + i] = operand.strides[i];
  }
  return {operand.address, operand.dtype, shape, strides};
}

}  // namespace tenon::detail
