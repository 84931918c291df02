#pragma once

/// Tensors to and from DLPack, without a copy. Only this header needs `dlpack/dlpack.h`.

#include <dlpack/dlpack.h>

#include <tenon/core/tensor.hpp>

namespace tenon {
namespace detail {

inline DLDataType dlpack_type(DType dtype) {
  // Older releases lack its name.
  constexpr int boolean = 6;
  require(!is_compact(dtype), "DLPack has no type for ", dtype);
  int code = dtype == DType::bf16 ? kDLBfloat : kDLFloat;
  if (dtype == DType::boolean) code = boolean;
  if (is_integer(dtype)) code = dtype < DType::u8 ? kDLInt : kDLUInt;
  if (is_complex(dtype)) code = kDLComplex;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

inline DType dtype_of_dlpack(DLDataType type) {
  for (int i = 0; !is_compact(static_cast<DType>(i)); ++i) {
    const DLDataType known = dlpack_type(static_cast<DType>(i));
    if (known.code == type.code && known.bits == type.bits && type.lanes == 1) {
      return static_cast<DType>(i);
    }
  }
  fail("Tenon has no type for DLPack's code ", type.code, " with ", type.lanes, " lanes of ",
       type.bits, " bits");
}

}  // namespace detail

/// Borrows the elements, which must be dense, row-major and on the host.
inline Tensor from_dlpack(const DLTensor& tensor) {
  require(tensor.device.device_type == kDLCPU || tensor.device.device_type == kDLCUDAHost,
          "a DLPack tensor must be in the host's memory");
  const Ints shape = Ints::from(std::span(tensor.shape, tensor.ndim));
  const Tensor result = Tensor::borrow(detail::dtype_of_dlpack(tensor.dtype), shape,
                                       static_cast<std::byte*>(tensor.data) + tensor.byte_offset);
  std::int64_t dense = 1;
  for (int i = shape.size() - 1; i >= 0 && tensor.strides != nullptr && result.size() > 0; --i) {
    require(shape[i] == 1 || tensor.strides[i] == dense,
            "a DLPack tensor must be dense and row-major, but axis ", i, " of ", shape,
            " has stride ", tensor.strides[i]);
    dense *= shape[i];
  }
  return result;
}

/// Takes it over, and calls its deleter when the last copy of the result goes. If it is refused,
/// it is still the caller's.
inline Tensor from_dlpack(DLManagedTensor* managed) {
  const Tensor view = from_dlpack(managed->dl_tensor);
  const std::shared_ptr<DLManagedTensor> owner(managed, [](DLManagedTensor* each) {
    if (each->deleter != nullptr) each->deleter(each);
  });
  return Tensor::borrow(view.dtype(), view.shape(), view.data(), owner);
}

/// Shares the elements until the receiver calls the deleter.
inline DLManagedTensor* to_dlpack(const Tensor& tensor) {
  struct Held {
    Tensor tensor;
    Ints shape = tensor.shape();
    Ints strides = Ints::filled(shape.size(), 1);
    DLManagedTensor managed{};
  };
  const DLDataType type = detail::dlpack_type(tensor.dtype());
  auto* held = new Held{tensor};
  const int rank = held->shape.size();
  for (int i = rank - 1; i > 0; --i) held->strides[i - 1] = held->strides[i] * held->shape[i];
  held->managed = {
      {tensor.data(), {kDLCPU, 0}, rank, type, held->shape.begin(), held->strides.begin(), 0},
      held,
      [](DLManagedTensor* self) { delete static_cast<Held*>(self->manager_ctx); }};
  return &held->managed;
}

}  // namespace tenon
