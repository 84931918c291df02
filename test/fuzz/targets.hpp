#pragma once

#include <string_view>

namespace tenon::test {

/// Reads the bytes as `onnx`, `json`, `params`, `safetensors`, `npy`, `plan` or `spec`, and takes
/// the result as far as it will go. Returns false if Tenon refuses them; any other exception is a
/// fault. For `json`, the arrays follow after a zero byte.
bool consume(std::string_view format, std::string_view bytes);

}  // namespace tenon::test
