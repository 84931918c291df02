#include "io/onnx/source_files.hpp"

#include <algorithm>
#include <ranges>

#include "io/file.hpp"
#include "op/attributes.hpp"

namespace tenon::detail::onnx {
namespace {

namespace fs = std::filesystem;

/// With every link followed.
fs::path real(const fs::path& path) {
  std::error_code error;
  fs::path found = fs::weakly_canonical(path, error);
  require(!error, path.string(), ": cannot be read: ", error.message());
  return found;
}

bool lies_in(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

/// A Hugging Face cache keeps links in `snapshots/<revision>`, and their files in `blobs`.
bool is_cached_for(const fs::path& file, fs::path folder) {
  for (; folder.has_relative_path(); folder = folder.parent_path()) {
    if (folder.filename() == "snapshots" && lies_in(file, folder.parent_path() / "blobs")) {
      return true;
    }
  }
  return false;
}

/// If the owner is a link, its data normally lies beside the file that it leads to. But in a
/// Hugging Face cache, that file has a hash for a name, and the data lies beside the link.
fs::path folder_holding(const fs::path& name, const fs::path& owner) {
  const std::vector<fs::path> chain = link_chain(owner);
  for (const fs::path& each : chain | std::views::reverse) {
    std::error_code ignored;
    if (fs::exists(each.parent_path() / name, ignored)) return each.parent_path();
  }
  return owner.parent_path();
}

}  // namespace

fs::path external_file(const fs::path& owner, std::string_view location) {
  const fs::path name = fs::path(location).lexically_normal();
  const std::string refusal =
      concat("its external data ", in_quotes(name.string()), " lies outside the model's folder");
  require(name.is_relative() && !name.empty() && *name.begin() != "..", refusal);
  const fs::path home = folder_holding(name, owner);
  const fs::path folder = real(home / ".");
  const fs::path target = real(folder / name);
  // If the owner is a link itself, the folder that it really lies in is as much its own.
  require(lies_in(target, folder) || lies_in(target, real(owner).parent_path()) ||
              is_cached_for(target, folder),
          refusal);
  return home / name;
}

const InputFile& SourceFiles::own() const {
  if (!own_) fail("it has external data, so the model must be loaded from its file");
  return *own_;
}

const InputFile& SourceFiles::external(std::string_view location) {
  const auto known = seen_.find(location);
  const fs::path path =
      known != seen_.end() ? known->second.path : external_file(own().path(), location);
  if (current_ && current_->path() == path) return *current_;
  return about_file(path, [&]() -> const InputFile& {
    const InputFile& file = current_.emplace(path);
    check_not_lfs_pointer(file);
    seen_.emplace(location, Seen{path, file.version()});
    return file;
  });
}

void SourceFiles::check_unchanged() const {
  if (seen_.empty()) return own().check_unchanged();
  // The data was opened later than the model, so it could belong to the model's successor.
  check_not_replaced(own().path(), own().version());
  for (const auto& each : seen_) {
    const Seen& seen = each.second;
    about_file(seen.path, [&] { check_not_replaced(seen.path, seen.version); });
  }
}

}  // namespace tenon::detail::onnx
