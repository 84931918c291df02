#pragma once

#include <filesystem>
#include <string_view>

namespace tenon::detail {

/// A file's next contents. They lie beside it, flushed to the disk, until they replace it in one
/// step or are dropped. So neither a failure nor a kill harms the old ones.
class Draft {
 public:
  /// The draft gets the name `own_name` once it is whole, if that is given.
  Draft(const std::filesystem::path& file, std::string_view bytes,
        const std::filesystem::path& own_name = {});
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  /// If this fails, a draft with a name of its own is kept.
  void commit();

 private:
  explicit Draft(const std::filesystem::path& file);

  std::filesystem::path file_;
  /// Empty if there is nothing to remove.
  std::filesystem::path draft_;
  bool is_named_ = false;
};

/// A device or a pipe is written to, and anything else is replaced.
void write_file(const std::filesystem::path& file, std::string_view bytes);

}  // namespace tenon::detail
