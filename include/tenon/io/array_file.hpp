#pragma once

#include <filesystem>
#include <map>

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

/// Notes on a file of arrays, which safetensors keeps as `__metadata__`.
using ArrayMetadata = std::map<std::string, std::string>;

/// Reads a `.safetensors` file. One with any other extension is in MXNet's `.params` format, of any
/// version, whose sparse arrays become dense.
std::vector<NamedTensor> load_arrays(const std::filesystem::path& file, const Limits& limits = {});

/// Reads the metadata without the arrays. A `.params` file has none.
ArrayMetadata load_array_metadata(const std::filesystem::path& file);

/// Writes either format. If that fails, an older file of the same name stays whole.
void save_arrays(const std::filesystem::path& file, const std::vector<NamedTensor>& arrays,
                 const ArrayMetadata& metadata = {});

}  // namespace tenon
