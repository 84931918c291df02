#pragma once

/// Reads an ONNX model without its weights.
///
/// The outline of a model is its `ModelProto`, with the elements of each large tensor replaced by
/// their position in the file. `decode_tensor` later reads them from there straight into the
/// tensor, so a load never holds a second copy of the weights.

#include <vector>

#include "io/input_file.hpp"

namespace tenon::detail::onnx {

/// The field of a `TensorProto` that replaces the elements. It is not one of ONNX's. It holds three
/// integers: the number of the replaced field, and the offset and size of that field's bytes.
inline constexpr unsigned elements_in_file = 1000;

std::string read_outline(const InputFile& file);

/// The files that hold the external data of the model in this file.
std::vector<std::filesystem::path> external_files(const std::filesystem::path& model);

}  // namespace tenon::detail::onnx
