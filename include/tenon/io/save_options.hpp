#pragma once

#include <filesystem>
#include <vector>

namespace tenon {

/// A save replaces the file that it is told to write, and the weights that belong to that file. It
/// leaves every other file alone, and throws if one is in its way.
struct SaveOptions {
  /// Replace a file that is in the way.
  bool force = false;
  /// Files that something else still needs, even if they also belong to the file being replaced.
  /// `tenon convert` lists the weights of its input here.
  std::vector<std::filesystem::path> keep{};
};

}  // namespace tenon
