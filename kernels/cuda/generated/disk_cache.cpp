#include "cuda/generated/disk_cache.hpp"

#include <algorithm>
#include <fstream>
#include <random>
#include <sstream>
#include <vector>

#include <tenon/core/error.hpp>

namespace tenon::detail::kernels::cuda {
namespace {

namespace fs = std::filesystem;

/// Nothing else in the folder is ever removed.
constexpr std::string_view entry_extension = ".tenon-kernels";

std::string digest(std::string_view bytes) { return concat(std::hash<std::string_view>{}(bytes)); }

std::string header_of(std::string_view key) { return concat(key.size(), "\n", key); }

}  // namespace

fs::path DiskCache::usual_folder() {
  if (const char* chosen = std::getenv("TENON_KERNEL_CACHE")) return chosen;
  const char* caches = std::getenv("XDG_CACHE_HOME");
  if (caches != nullptr && fs::path(caches).is_absolute())
    return fs::path(caches) / "tenon/kernels";
  const char* home = std::getenv("HOME");
  return home != nullptr && *home != '\0' ? fs::path(home) / ".cache/tenon/kernels" : fs::path();
}

fs::path DiskCache::path_of(std::string_view key) const {
  return folder_ / concat(digest(key), entry_extension);
}

std::optional<std::string> DiskCache::find(std::string_view key) const {
  if (folder_.empty()) return std::nullopt;
  const fs::path path = path_of(key);
  std::ifstream file(path, std::ios::binary);
  std::string checksum;
  std::ostringstream rest;
  std::getline(file, checksum);
  rest << file.rdbuf();
  const std::string header = header_of(key);
  if (!rest.view().starts_with(header) || digest(rest.view()) != checksum) return std::nullopt;
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
  return std::string(rest.view().substr(header.size()));
}

void DiskCache::store(std::string_view key, std::string_view code) const {
  if (folder_.empty()) return;
  std::error_code error;
  if (fs::create_directories(folder_, error)) fs::permissions(folder_, fs::perms::owner_all, error);
  // A draft that a killed writer leaves behind ages like an entry that nobody uses.
  const fs::path draft = folder_ / concat("draft-", std::random_device()(), entry_extension);
  const std::string contents = header_of(key).append(code);
  std::ofstream file(draft, std::ios::binary);
  file << digest(contents) << '\n' << contents;
  file.close();
  if (file) fs::rename(draft, path_of(key), error);
  fs::remove(draft, error);
  trim();
}

void DiskCache::trim() const {
  struct Entry {
    fs::file_time_type used;
    std::uintmax_t bytes;
    fs::path path;
  };
  std::vector<Entry> entries;
  std::error_code error;
  for (fs::directory_iterator each(folder_, error), end; each != end; each.increment(error)) {
    if (each->path().extension() != entry_extension) continue;
    // Another process may have removed it since.
    Entry entry{each->last_write_time(error), each->file_size(error), each->path()};
    if (!error) entries.push_back(std::move(entry));
  }
  std::ranges::sort(entries, std::greater{}, &Entry::used);
  std::uintmax_t total = 0;
  for (const Entry& entry : entries) {
    total += entry.bytes;
    if (total > capacity_) fs::remove(entry.path, error);
  }
}

}  // namespace tenon::detail::kernels::cuda
