#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include <tenon/core/error.hpp>

namespace tenon::detail {

/// Runs `work`, naming the file in any Error.
template <class Work>
decltype(auto) about_file(const std::filesystem::path& file, const Work& work) {
  return within([&] { return file.string(); }, work);
}

/// In any case. `extension` is in lower case, with its dot.
bool has_extension(const std::filesystem::path& file, std::string_view extension);

/// Throws, naming the cause, if the file starts as something that people mistake for a model.
void check_kind(const std::filesystem::path& file);

std::string read_file(const std::filesystem::path& file);
/// Of a file that may hold any bytes.
std::string read_part(const std::filesystem::path& file, std::int64_t offset, std::int64_t size);

inline std::string_view text_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace tenon::detail
