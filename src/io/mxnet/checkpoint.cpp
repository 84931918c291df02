#include "io/mxnet/checkpoint.hpp"

#include <charconv>

#include "io/file.hpp"
#include "op/attributes.hpp"

namespace tenon::detail::mxnet {

Weights weights_of(const std::vector<NamedTensor>& arrays) {
  Weights weights;
  for (const auto& [name, tensor] : arrays) {
    require(!name.empty(), "its arrays have no names");
    const bool has_prefix = name.starts_with("arg:") || name.starts_with("aux:");
    if (!tensor) continue;
    const auto [held, is_new] = weights.emplace(name.substr(has_prefix ? 4 : 0), tensor);
    require(is_new || held->second == tensor, "it has two different arrays named ",
            in_quotes(held->first));
  }
  return weights;
}

Weights load_checkpoint(const std::filesystem::path& params, const Limits& limits) {
  const std::vector<NamedTensor> arrays = load_arrays(params, limits);
  return about_file(params, [&] { return weights_of(arrays); });
}

namespace {

std::filesystem::path checkpoint_in_folder_of(const std::filesystem::path& symbol) {
  std::filesystem::path found = std::filesystem::path(symbol).replace_extension(".params");
  std::error_code ignored;
  if (!std::filesystem::exists(found, ignored)) found.clear();

  const std::string stem = symbol.stem().string();
  if (!stem.ends_with("-symbol")) return found;
  const std::string prefix = stem.substr(0, stem.rfind('-') + 1);
  std::int64_t latest = -1;
  for (const auto& entry :
       std::filesystem::directory_iterator(symbol.parent_path() / ".", ignored)) {
    const std::string name = entry.path().filename().string();
    if (!name.starts_with(prefix)) continue;
    std::int64_t epoch = -1;
    const char* rest = std::from_chars(&name[prefix.size()], name.data() + name.size(), epoch).ptr;
    if (epoch <= latest || std::string_view(rest) != ".params") continue;
    latest = epoch;
    found = symbol.parent_path() / name;
  }
  return found;
}

}  // namespace

std::filesystem::path checkpoint_beside(const std::filesystem::path& symbol) {
  for (const std::filesystem::path& each : link_chain(symbol)) {
    if (std::filesystem::path found = checkpoint_in_folder_of(each); !found.empty()) return found;
  }
  return {};
}

}  // namespace tenon::detail::mxnet
