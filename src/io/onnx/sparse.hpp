#pragma once

#include <tenon/core/limits.hpp>

#include "io/onnx/tensor.hpp"

namespace tenon::detail::onnx {

/// Of a `SparseTensorProto`.
std::string_view sparse_tensor_name(std::string_view message);
/// The result is dense.
Tensor decode_sparse_tensor(std::string_view message, SourceFiles& files, const Limits& limits);

}  // namespace tenon::detail::onnx
