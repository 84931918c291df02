#pragma once

#include <cstddef>
#include <cstdint>

#include <tenon/core/tensor.hpp>

namespace tenon::detail {

/// Where some bytes will be when a program runs.
struct Address {
  /// An index into the run's table of buffers: its arena, inputs, outputs and variables.
  int buffer = 0;
  std::int64_t offset = 0;
  /// If set, the offset is into this instead, and the bytes can be read before any run.
  std::shared_ptr<std::byte> constant{};

  friend bool operator==(const Address&, const Address&) = default;
};

/// The strides of a row-major array.
inline Ints dense_strides(const Ints& shape) {
  Ints strides = Ints::filled(shape.size(), 1);
  for (int i = shape.size() - 1; i > 0; --i) strides[i - 1] = strides[i] * shape[i];
  return strides;
}

/// A strided view. Strides count elements, and may be zero or negative.
struct Operand {
  /// Of the element at index 0, 0, ...
  Address address;
  DType dtype = DType::f32;
  Ints shape{};
  Ints strides = dense_strides(shape);

  std::int64_t size() const { return product(shape); }
  bool is_dense() const {
    const Ints dense = dense_strides(shape);
    for (int i = 0; i < shape.size(); ++i) {
      if (shape[i] > 1 && strides[i] != dense[i]) return false;
    }
    return true;
  }
};

}  // namespace tenon::detail
