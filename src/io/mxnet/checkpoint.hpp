#pragma once

#include <filesystem>
#include <map>

#include <tenon/io/array_file.hpp>

namespace tenon::detail::mxnet {

/// By the names of their variables.
using Weights = std::map<std::string, Tensor>;

Weights weights_of(const std::vector<NamedTensor>& arrays);
Weights load_checkpoint(const std::filesystem::path& params, const Limits& limits);

/// For `x-symbol.json`, the `x-<epoch>.params` of the latest epoch; else, and for `x.json`, the
/// file of the same stem. If a link has none, its target's. Empty if there is none.
std::filesystem::path checkpoint_beside(const std::filesystem::path& symbol);

}  // namespace tenon::detail::mxnet
