#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include <tenon/core/tensor.hpp>

namespace tenon::detail {

/// Runs `work`, naming the file in any Error.
template <class Work>
decltype(auto) about_file(const std::filesystem::path& file, const Work& work) {
  return within([&] { return file.string(); }, work);
}

/// `size` bytes from `offset`, or all the rest if `size` is negative.
std::string read_file(const std::filesystem::path& file, std::int64_t offset = 0,
                      std::int64_t size = -1);

/// Replaces the file in one step, so that a failure leaves the old one whole.
void write_file(const std::filesystem::path& file, std::string_view bytes);

/// Replaces two files, so that a failure leaves both old ones whole.
void write_pair(const std::filesystem::path& file, std::string_view bytes,
                const std::filesystem::path& companion, std::string_view companion_bytes);

/// A tensor from little-endian elements, whose count is checked before anything is allocated.
Tensor tensor_from_bytes(DType dtype, const Ints& shape, std::string_view bytes);

inline std::string_view text_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline std::string_view bytes_of(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data()),
          static_cast<std::size_t>(tensor.byte_size())};
}

}  // namespace tenon::detail
