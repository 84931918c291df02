#pragma once

#include <tenon/core/tensor.hpp>

#include "io/input_file.hpp"

namespace tenon::cli {

/// What NumPy's `savez` and `savez_compressed` write: a ZIP archive of `.npy` files.
class Npz {
 public:
  struct Array {
    /// Without `.npy`.
    std::string name;
    std::uint64_t method;
    std::uint64_t crc;
    std::uint64_t size;
    std::uint64_t compressed_size;
    /// Of its local header, which precedes its bytes.
    std::uint64_t offset;
  };

  explicit Npz(const std::filesystem::path& file);

  const std::vector<Array>& arrays() const { return arrays_; }
  /// The bytes of its `.npy` file.
  std::string read(const Array& array) const;

 private:
  detail::InputFile file_;
  std::vector<Array> arrays_;
};

}  // namespace tenon::cli
