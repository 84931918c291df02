#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace tenon::detail::kernels::cuda {

/// Keeps compiled code between processes, which may share it at the same time.
///
/// An entry is one file, which holds its whole key and a checksum, and gets its name only once it
/// is complete. So whatever happens to a writer or to the disk, a reader finds the right code or
/// none. A folder that cannot be used is a cache that is always empty.
class DiskCache {
 public:
  /// With an empty path it keeps nothing.
  explicit DiskCache(std::filesystem::path folder, std::uintmax_t capacity = 256 << 20)
      : folder_(std::move(folder)), capacity_(capacity) {}

  /// `$TENON_KERNEL_CACHE`, or else `tenon/kernels` in the user's folder of caches.
  static std::filesystem::path usual_folder();

  std::optional<std::string> find(std::string_view key) const;
  /// Then removes the entries that were used longest ago, until the rest fit the capacity.
  void store(std::string_view key, std::string_view code) const;

 private:
  std::filesystem::path path_of(std::string_view key) const;
  void trim() const;

  std::filesystem::path folder_;
  std::uintmax_t capacity_;
};

}  // namespace tenon::detail::kernels::cuda
