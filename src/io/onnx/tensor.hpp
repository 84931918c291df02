#pragma once

#include <filesystem>

#include <tenon/core/tensor.hpp>

namespace tenon::detail::onnx {

/// From a `TensorProto.DataType`.
DType dtype_from_code(std::int64_t code);
std::int64_t code_of_dtype(DType dtype);

/// Of a `TensorProto`.
std::string_view tensor_name(std::string_view message);
/// External data is looked for beside `file`, which holds the message.
Tensor decode_tensor(std::string_view message, const std::filesystem::path& file);

/// The file beside a model that holds its large tensors.
struct ExternalData {
  std::string location;
  std::string bytes{};
};
/// The elements are appended to `external`, if there is one.
std::string encode_tensor(const Tensor& tensor, const std::string& own_name = {},
                          ExternalData* external = nullptr);

}  // namespace tenon::detail::onnx
