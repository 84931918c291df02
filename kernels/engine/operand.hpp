#pragma once

#include <cstddef>
#include <cstdint>

#include <tenon/core/tensor.hpp>

namespace tenon::detail {

/// A shared pointer that is copied and released out of line. Calls hold many, and are copied into
/// steps, so inlining its counting would make up a quarter of the kernels' drivers.
struct SharedBytes : std::shared_ptr<std::byte> {
  SharedBytes() = default;
  SharedBytes(std::shared_ptr<std::byte> bytes) : shared_ptr(std::move(bytes)) {}
  [[gnu::noinline]] SharedBytes(const SharedBytes&) = default;
  SharedBytes(SharedBytes&&) = default;
  [[gnu::noinline]] SharedBytes& operator=(const SharedBytes&) = default;
  [[gnu::noinline]] ~SharedBytes() = default;
};

/// Where some bytes will be when a program runs.
struct Address {
  /// An index into the run's table of buffers: its arena, inputs, outputs and variables.
  int buffer = 0;
  std::int64_t offset = 0;
  /// If set, the offset is into this instead, and the bytes can be read before any run.
  SharedBytes constant{};

  friend bool operator==(const Address&, const Address&) = default;
};

/// The strides of a row-major array.
[[gnu::noinline]] inline Ints dense_strides(const Ints& shape) {
  Ints strides = shape;
  if (!shape.empty()) strides.back() = 1;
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
    std::int64_t dense = 1;
    for (int i = shape.size() - 1; i >= 0; dense *= shape[i--]) {
      if (shape[i] > 1 && strides[i] != dense) return false;
    }
    return true;
  }
};

inline Operand sliced(Operand operand, std::int64_t axis, std::int64_t start, std::int64_t count,
                      std::int64_t step = 1) {
  if (count > 0) operand.address.offset += start * operand.strides[axis] * size_of(operand.dtype);
  if (count > 1) operand.strides[axis] *= step;
  operand.shape[axis] = count;
  return operand;
}

/// How many real numbers an element is.
constexpr std::int64_t parts_of(DType dtype) { return is_complex(dtype) ? 2 : 1; }

}  // namespace tenon::detail
