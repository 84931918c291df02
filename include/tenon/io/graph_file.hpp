#pragma once

/// Tenon's own format, which `docs/formats.md` describes.

#include <filesystem>

#include <tenon/graph/graph.hpp>
#include <tenon/io/save_options.hpp>

namespace tenon {

/// Writes `x.json`, and the graph's tensors to `x.params`. If that fails, an older pair of files
/// stays whole. Throws if there is an `x.params` that was not saved with `x.json`.
void save_graph(const Graph& graph, const std::filesystem::path& file,
                const SaveOptions& options = {});

/// Loads a saved graph, whose operators `registry` must have, or an MXNet model as `load_mxnet`
/// does. An empty `params` means the matching file beside it.
Graph load_graph(const std::filesystem::path& file, const std::filesystem::path& params,
                 const Registry& registry);

inline Graph load_graph(const std::filesystem::path& file, const Registry& registry) {
  return load_graph(file, {}, registry);
}

/// From the bytes of the two files, which need not outlive the call.
Graph load_graph(std::span<const std::byte> json, std::span<const std::byte> params,
                 const Registry& registry);

/// With `mxnet_ops::all`, which has every built-in operator.
Graph load_graph(const std::filesystem::path& file, const std::filesystem::path& params = {});

}  // namespace tenon
