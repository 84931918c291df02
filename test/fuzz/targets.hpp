#pragma once

#include <string_view>

namespace tenon::test {

/// Reads the bytes as `onnx`, `json`, `params`, `safetensors`, `npy`, `pb`, `plan` or `spec`, and
/// takes the result as far as it will go. Returns false if Tenon refuses them; any other exception
/// is a fault. For `json`, the arrays follow after a zero byte. For `pb`, a `TypeProto` comes
/// first, after a byte that is its length.
bool consume(std::string_view format, std::string_view bytes);

}  // namespace tenon::test
