#pragma once

/// Prints a model as C++ that needs nothing of Tenon's. `docs/deploying/ahead-of-time.md` says how
/// to build and call it.
///
///     save_cpp(load_onnx("amp.onnx"), "amp.cpp", {.axis = "time", .block = 64});

#include <filesystem>

#include <tenon/graph/graph.hpp>

namespace tenon {

struct CppOptions {
  /// If set, the model is printed as a stream along the dimension of this name.
  std::string axis{};
  /// The steps that a stream computes at once. It is rounded up to a multiple of the model's
  /// stride.
  std::int64_t block = 64;
  /// Replace a header or a file of weights that was not printed.
  bool force = false;
};

/// Writes `NAME.cpp`, its header `NAME.hpp`, and its weights `NAME.cpp.bin`. All sizes but a
/// stream's axis must be fixed. A node that cannot be printed is refused by name, and nothing is
/// written then.
void save_cpp(Graph graph, const std::filesystem::path& file, const CppOptions& options = {});

}  // namespace tenon
