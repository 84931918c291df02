#pragma once

#include <tenon/core/tensor.hpp>

#include "io/onnx/source_files.hpp"

namespace tenon::detail::onnx {

/// The `TensorProto.DataType` of strings, for which there is no `DType`.
inline constexpr std::int64_t string_code = 8;

/// From a `TensorProto.DataType`.
DType dtype_from_code(std::int64_t code);
std::int64_t code_of_dtype(DType dtype);

/// Of a `TensorProto`.
std::string_view tensor_name(std::string_view message);
/// The name that it gives to the file of its external data, if it has one.
std::optional<std::string_view> tensor_location(std::string_view message);
/// Elements that are not in the message itself are read from `files`.
Tensor decode_tensor(std::string_view message, SourceFiles& files);

/// The file beside a model that holds its large tensors.
struct ExternalData {
  std::string location;
  std::string bytes{};
};
/// The elements are appended to `external`, if there is one.
std::string encode_tensor(const Tensor& tensor, const std::string& own_name = {},
                          ExternalData* external = nullptr);

}  // namespace tenon::detail::onnx
