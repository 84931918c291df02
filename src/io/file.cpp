#include "io/file.hpp"

#include <algorithm>
#include <cerrno>
#include <fstream>

#include "core/names.hpp"

namespace tenon::detail {
namespace {

using Impostor = std::pair<std::string_view, const char*>;

constexpr Impostor lfs_pointer{"version https://git-lfs",
                               "a Git LFS pointer, not the file itself; run `git lfs pull`"};
constexpr Impostor impostors[] = {lfs_pointer,
                                  {"PK\3\4", "a ZIP archive, as .npz and PyTorch's files are"},
                                  {"\x1f\x8b", "compressed with gzip"},
                                  {"<!DOCTYPE", "a web page"},
                                  {"<!doctype", "a web page"},
                                  {"<html", "a web page"}};

std::int64_t length_of(const std::filesystem::path& file) {
  std::error_code error;
  const auto length = static_cast<std::int64_t>(std::filesystem::file_size(file, error));
  require(!error, "cannot be read: ", error.message());
  return length;
}

std::string bytes_at(const std::filesystem::path& file, std::int64_t offset, std::int64_t size) {
  std::string bytes(size, '\0');
  std::ifstream in(file, std::ios::binary);
  if (!in.seekg(offset).read(bytes.data(), size)) {
    fail("cannot be read: ", std::generic_category().message(errno));
  }
  return bytes;
}

void refuse(const std::filesystem::path& file, std::span<const Impostor> kinds) {
  const std::string start = bytes_at(file, 0, std::min<std::int64_t>(length_of(file), 32));
  for (const auto& [mark, kind] : kinds) require(!start.starts_with(mark), "this is ", kind);
}

}  // namespace

bool has_extension(const std::filesystem::path& file, std::string_view extension) {
  return std::ranges::equal(file.extension().string(), extension, {}, lowered);
}

void check_kind(const std::filesystem::path& file) { refuse(file, impostors); }

std::string read_file(const std::filesystem::path& file) {
  check_kind(file);
  return bytes_at(file, 0, length_of(file));
}

std::string read_part(const std::filesystem::path& file, std::int64_t offset, std::int64_t size) {
  refuse(file, {&lfs_pointer, 1});
  const std::int64_t length = length_of(file);
  require(offset <= length && size <= length - offset, "it is truncated: ", length,
          " bytes cannot hold ", size, " from position ", offset);
  return bytes_at(file, offset, size);
}

}  // namespace tenon::detail
