#pragma once

/// Reads a file that another process may be replacing.
///
///     const InputFile file(path);
///     const std::string header = file.read(0, 64);
///     file.check_unchanged();  // Only now is it certain that the bytes belong together.
///
/// Only a saved plan is mapped into memory instead, since touching a mapped page that has been
/// truncated away kills the process.

#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "io/file_descriptor.hpp"

namespace tenon::detail {

/// What `stat` says of a file's identity and of its last change.
struct FileVersion {
  std::uint64_t device;
  std::uint64_t inode;
  std::uint64_t links;
  std::int64_t size;
  std::timespec modified;
  std::timespec changed;
};

/// Throws unless the path still leads to this version of this file.
void check_not_replaced(const std::filesystem::path& file, const FileVersion& version);

class InputFile {
 public:
  explicit InputFile(std::filesystem::path file);

  const std::filesystem::path& path() const { return path_; }
  /// As it was when it was opened.
  const FileVersion& version() const { return version_; }
  std::int64_t size() const { return version_.size; }

  /// Throws unless the file has these bytes.
  void check_holds(std::int64_t offset, std::int64_t count) const;
  void read(std::int64_t offset, std::span<char> into) const;
  std::string read(std::int64_t offset, std::int64_t count) const;
  /// Maps all of it, read-only, for as long as the result lives. It must not be empty.
  std::shared_ptr<std::byte> map() const;

  /// Throws if it has been written to since it was opened. Renaming another file over it does no
  /// harm, since this one stays open.
  void check_unchanged() const;

 private:
  std::filesystem::path path_;
  FileDescriptor descriptor_;
  FileVersion version_{};
};

}  // namespace tenon::detail
