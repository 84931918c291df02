#pragma once

/// What all readers and writers of files share.

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <tenon/core/error.hpp>

#include "io/input_file.hpp"

namespace tenon::detail {

/// Throws an error of the same kind that names the file. Since a message may quote the file's
/// contents, its control characters are escaped.
[[noreturn]] void throw_about(const std::filesystem::path& file, const Error& error);

/// Runs `work`, naming the file in any Error.
template <class Work>
decltype(auto) about_file(const std::filesystem::path& file, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw_about(file, error);
  }
}

/// Ignores the case of the file's name. `extension` is in lower case, with its dot.
bool has_extension(const std::filesystem::path& file, std::string_view extension);

/// The path itself and, while the last one is a symbolic link, where that leads. The end of the
/// chain need not exist.
std::vector<std::filesystem::path> link_chain(const std::filesystem::path& file);

/// Whether `file` exists and is one of `files`, under whatever name.
bool is_one_of(const std::filesystem::path& file, std::span<const std::filesystem::path> files);

/// Throws, naming the cause, if the file starts as something that people mistake for a model.
void check_kind(const InputFile& file);
/// The part of that check which suits a file that may hold any bytes.
void check_not_lfs_pointer(const InputFile& file);

/// All its bytes, of one version, after `check_kind`.
std::string read_file(const InputFile& file);
inline std::string read_file(const std::filesystem::path& file) {
  return read_file(InputFile(file));
}

inline std::string_view text_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace tenon::detail
