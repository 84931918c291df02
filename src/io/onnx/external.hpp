#pragma once

#include <filesystem>

namespace tenon::detail::onnx {

/// The file that `owner`, a model or a tensor, names as the `location` of its external data.
/// Throws if that lies outside the owner's folder, other than in the same Hugging Face cache.
std::filesystem::path external_file(const std::filesystem::path& owner, std::string_view location);

}  // namespace tenon::detail::onnx
