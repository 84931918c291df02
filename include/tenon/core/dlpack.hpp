#pragma once

/// Exchanges tensors with other libraries through DLPack, without a copy:
///
///     Tensor x = from_dlpack(managed);
///     auto* y = to_dlpack<DLManagedTensorVersioned>(model.run({x})[0]);
///
/// This is the only header that needs `dlpack/dlpack.h`, of release 0.6 or later.

#include <dlpack/dlpack.h>

#include <tenon/core/tensor.hpp>

namespace tenon {
namespace detail {

/// True for `DLManagedTensorVersioned`, which releases before 1.0 do not declare.
template <class Managed>
concept DlpackVersioned = requires(Managed managed) { managed.version.major; };

/// True for both of DLPack's structures that own a tensor.
template <class Managed>
concept DlpackManaged = DlpackVersioned<Managed> || std::is_same_v<Managed, DLManagedTensor>;

/// The value of `DLPACK_FLAG_BITMASK_READ_ONLY`.
inline constexpr std::uint64_t dlpack_read_only = 1;

/// Returns DLPack's code for a type of whole bytes. The numbers are those that 0.6 has no name for.
constexpr std::uint8_t dlpack_code(DType dtype) {
  switch (dtype) {
    case DType::boolean: return 6;    // kDLBool
    case DType::f8e4m3: return 10;    // kDLFloat8_e4m3fn
    case DType::f8e4m3uz: return 11;  // kDLFloat8_e4m3fnuz
    case DType::f8e5m2: return 12;    // kDLFloat8_e5m2
    case DType::f8e5m2uz: return 13;  // kDLFloat8_e5m2fnuz
    case DType::f8e8m0: return 14;    // kDLFloat8_e8m0fnu
    case DType::bf16: return kDLBfloat;
    default: break;
  }
  if (is_integer(dtype)) return dtype < DType::u8 ? kDLInt : kDLUInt;
  return is_complex(dtype) ? kDLComplex : kDLFloat;
}

inline DLDataType dlpack_type(DType dtype) {
  require(bit_width(dtype) >= 8, "DLPack packs several elements of ", dtype,
          " into a byte, and Tenon does not; cast the tensor to a wider type");
  return {dlpack_code(dtype), static_cast<std::uint8_t>(bit_width(dtype)), 1};
}

inline DType dtype_of_dlpack(DLDataType type) {
  for (int i = 0; i < dtype_count && type.bits >= 8 && type.lanes == 1; ++i) {
    const auto dtype = static_cast<DType>(i);
    if (dlpack_code(dtype) == type.code && bit_width(dtype) == type.bits) return dtype;
  }
  fail("Tenon has no type for DLPack's code ", type.code, " with ", type.lanes, " lanes of ",
       type.bits, " bits");
}

}  // namespace detail

/// Borrows the elements, which must be dense, row-major and on the host.
inline Tensor from_dlpack(const DLTensor& tensor) {
  require(tensor.device.device_type == kDLCPU || tensor.device.device_type == kDLCUDAHost,
          "a DLPack tensor must be in the host's memory");
  require(tensor.ndim >= 0, "a DLPack tensor cannot have ", tensor.ndim, " axes");
  const Ints shape = Ints::from(std::span(tensor.shape, tensor.ndim));
  const DType dtype = detail::dtype_of_dlpack(tensor.dtype);
  // The strides and the offset of an empty tensor mean nothing, and its pointer may be null.
  if (shape.contains(0)) return Tensor::borrow(dtype, shape, tensor.data);

  require(tensor.data != nullptr, "a DLPack tensor of shape ", shape, " has no data");
  const Tensor result =
      Tensor::borrow(dtype, shape, static_cast<std::byte*>(tensor.data) + tensor.byte_offset);
  std::int64_t dense = 1;
  for (int i = shape.size() - 1; i >= 0 && tensor.strides != nullptr; --i) {
    require(shape[i] == 1 || tensor.strides[i] == dense,
            "a DLPack tensor must be dense and row-major, but axis ", i, " of ", shape,
            " has stride ", tensor.strides[i]);
    dense *= shape[i];
  }
  return result;
}

/// Takes over a `DLManagedTensorVersioned` or a `DLManagedTensor`, and calls its deleter when the
/// last copy of the result is destroyed. The result is read-only if the tensor is flagged so.
/// If the tensor is refused, calling the deleter is left to the caller.
template <detail::DlpackManaged Managed>
Tensor from_dlpack(Managed* managed) {
  require(managed != nullptr, "the DLPack tensor is null");
  bool is_read_only = false;
  if constexpr (detail::DlpackVersioned<Managed>) {
    // Another major version may lay out the other fields differently.
    require(managed->version.major == 1, "Tenon reads version 1 of DLPack, not version ",
            managed->version.major);
    is_read_only = (managed->flags & detail::dlpack_read_only) != 0;
  }
  const Tensor view = from_dlpack(managed->dl_tensor);
  const std::shared_ptr<Managed> owner(managed, [](Managed* held) {
    if (held->deleter != nullptr) held->deleter(held);
  });
  const Tensor owned = Tensor::borrow(view.dtype(), view.shape(), view.data(), owner);
  return is_read_only ? owned.as_read_only() : owned;
}

/// Shares the elements until the receiver calls the deleter. Ask for `DLManagedTensorVersioned` if
/// the receiver takes it: only that structure can hold a read-only tensor.
template <detail::DlpackManaged Managed = DLManagedTensor>
Managed* to_dlpack(const Tensor& tensor) {
  struct Held {
    Tensor tensor;
    Ints shape = tensor.shape();
    Ints strides = Ints::filled(shape.size(), 1);
    Managed managed{};
  };
  require(static_cast<bool>(tensor), "there is no tensor to share");
  require(detail::DlpackVersioned<Managed> || !tensor.is_read_only(),
          "a read-only tensor can only be shared as a DLManagedTensorVersioned");
  const DLDataType type = detail::dlpack_type(tensor.dtype());

  auto* held = new Held{tensor};
  const int rank = held->shape.size();
  for (int i = rank - 1; i > 0; --i) held->strides[i - 1] = held->strides[i] * held->shape[i];
  Managed& managed = held->managed;
  managed.dl_tensor = {.data = tensor.size() > 0 ? tensor.data() : nullptr,
                       .device = {kDLCPU, 0},
                       .ndim = rank,
                       .dtype = type,
                       .shape = held->shape.begin(),
                       .strides = held->strides.begin(),
                       .byte_offset = 0};
  managed.manager_ctx = held;
  managed.deleter = [](Managed* self) { delete static_cast<Held*>(self->manager_ctx); };
  if constexpr (detail::DlpackVersioned<Managed>) {
    // Version 1.1 brought the codes of the 8-bit floats.
    managed.version = {1, 1};
    managed.flags = tensor.is_read_only() ? detail::dlpack_read_only : 0;
  }
  return &managed;
}

}  // namespace tenon
