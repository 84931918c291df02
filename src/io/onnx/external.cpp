#include "io/onnx/external.hpp"

#include <algorithm>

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

}  // namespace

fs::path external_file(const fs::path& owner, std::string_view location) {
  require(!owner.empty(), "it has external data, so the model must be loaded from its file");
  const fs::path name = fs::path(location).lexically_normal();
  const std::string refusal =
      concat("its external data ", in_quotes(name.string()), " lies outside the model's folder");
  require(name.is_relative() && !name.empty() && *name.begin() != "..", refusal);
  const fs::path folder = real(fs::absolute(owner).parent_path());
  const fs::path target = real(folder / name);
  // If the owner is a link itself, the folder that it really lies in is as much its own.
  require(lies_in(target, folder) || lies_in(target, real(owner).parent_path()) ||
              is_cached_for(target, folder),
          refusal);
  return owner.parent_path() / name;
}

}  // namespace tenon::detail::onnx
