#pragma once

#include <filesystem>

#include <tenon/core/tensor.hpp>

namespace tenon {

/// Reads a NumPy `.npy` file or an ONNX `.pb` tensor, by the extension.
Tensor load_tensor(const std::filesystem::path& file);

/// Writes either format. If that fails, an older file of the same name stays whole.
void save_tensor(const std::filesystem::path& file, const Tensor& tensor);

}  // namespace tenon
