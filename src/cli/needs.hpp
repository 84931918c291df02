#pragma once

#include <filesystem>

namespace tenon::cli {

/// Prints a header that defines the least registry that loads a model.
void print_registry_for(const std::filesystem::path& model);

}  // namespace tenon::cli
