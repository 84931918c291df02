#pragma once

#include <filesystem>

#include <tenon/core/limits.hpp>
#include <tenon/core/tensor.hpp>

namespace tenon {

struct NamedTensor {
  /// Empty in a list without names.
  std::string name;
  /// No tensor at all where the file holds a placeholder.
  Tensor tensor;

  friend bool operator==(const NamedTensor&, const NamedTensor&) = default;
};

/// Reads a list of arrays in MXNet's `.params` format, of any version. Sparse ones become dense.
std::vector<NamedTensor> load_arrays(const std::filesystem::path& file, const Limits& limits = {});

/// Writes that format. If that fails, an older file of the same name stays whole.
void save_arrays(const std::filesystem::path& file, const std::vector<NamedTensor>& arrays);

}  // namespace tenon
