#pragma once

#include <map>
#include <optional>

#include "io/input_file.hpp"

namespace tenon::detail::onnx {

/// The file that `owner`, a model or a tensor, names as the `location` of its external data.
/// Throws if that lies outside the owner's folder, other than in the same Hugging Face cache.
std::filesystem::path external_file(const std::filesystem::path& owner, std::string_view location);

/// The files that one load reads: a model or a tensor, and its external data.
class SourceFiles {
 public:
  /// For a model in memory, which has none.
  SourceFiles() = default;
  explicit SourceFiles(const std::filesystem::path& own) : own_(own) {}

  const InputFile& own() const;
  /// The result is valid until the next call. A model may have a file for each of thousands of
  /// tensors, which is more than a process may keep open.
  const InputFile& external(std::string_view location);

  /// Throws unless all that was read belongs to one version of the model.
  void check_unchanged() const;

 private:
  struct Seen {
    std::filesystem::path path;
    FileVersion version;
  };

  std::optional<InputFile> own_;
  std::optional<InputFile> current_;
  /// By location.
  std::map<std::string, Seen, std::less<>> seen_;
};

}  // namespace tenon::detail::onnx
