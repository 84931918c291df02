#pragma once

#include <filesystem>
#include <string_view>

namespace tenon::detail {

/// A file's bytes, of which only the pages in use take memory.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& file);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return bytes_; }
  /// Gives back the memory of some of the bytes. They can still be read.
  void release(std::string_view part) const;

 private:
  std::string_view bytes_;
};

}  // namespace tenon::detail
