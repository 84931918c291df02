#pragma once

#include <filesystem>

#include <tenon/core/tensor.hpp>

namespace tenon::detail::onnx {

/// From a `TensorProto.DataType`.
DType dtype_from_code(std::int64_t code);

/// Of a `TensorProto`.
std::string_view tensor_name(std::string_view message);
/// External data is looked for in `folder`, and may not lie outside it.
Tensor decode_tensor(std::string_view message, const std::filesystem::path& folder);
std::string encode_tensor(const Tensor& tensor);

}  // namespace tenon::detail::onnx
