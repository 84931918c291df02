#include "io/file.hpp"

#include <algorithm>

#include "core/names.hpp"
#include "core/printable.hpp"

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

void refuse(const InputFile& file, std::span<const Impostor> kinds) {
  const std::string start = file.read(0, std::min<std::int64_t>(file.size(), 32));
  for (const auto& [mark, kind] : kinds) require(!start.starts_with(mark), "this is ", kind);
}

}  // namespace

void throw_about(const std::filesystem::path& file, const Error& error) {
  const std::string message = printable(concat(file.string(), ": ", error.what()));
  if (dynamic_cast<const Unsupported*>(&error) != nullptr) throw Unsupported(message);
  throw Error(message);
}

bool has_extension(const std::filesystem::path& file, std::string_view extension) {
  return std::ranges::equal(file.extension().string(), extension, {}, lowered);
}

std::vector<std::filesystem::path> link_chain(const std::filesystem::path& file) {
  // Linux follows no more than this.
  constexpr std::size_t most_links = 40;
  std::vector<std::filesystem::path> chain;
  std::error_code is_no_link;
  for (std::filesystem::path next = file; !is_no_link;) {
    require(chain.size() <= most_links, "its links form a loop");
    chain.push_back(next);
    next = next.parent_path() / std::filesystem::read_symlink(next, is_no_link);
  }
  return chain;
}

bool is_one_of(const std::filesystem::path& file, std::span<const std::filesystem::path> files) {
  return std::ranges::any_of(files, [&](const std::filesystem::path& each) {
    std::error_code ignored;
    return std::filesystem::equivalent(file, each, ignored);
  });
}

void check_kind(const InputFile& file) { refuse(file, impostors); }
void check_not_lfs_pointer(const InputFile& file) { refuse(file, {&lfs_pointer, 1}); }

std::string read_file(const InputFile& file) {
  check_kind(file);
  std::string bytes = file.read(0, file.size());
  file.check_unchanged();
  return bytes;
}

}  // namespace tenon::detail
