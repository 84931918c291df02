/// Apart from the loaders, so that a program with a registry of its own links no other family.

#include <tenon/io/graph_file.hpp>
#include <tenon/io/mxnet.hpp>
#include <tenon/ops/classical/text.hpp>
#include <tenon/ops/values/sequences.hpp>
#include <tenon/ops/values/strings.hpp>

namespace tenon {

Graph load_mxnet(const std::filesystem::path& symbol, const std::filesystem::path& params) {
  return load_mxnet(symbol, params, mxnet_ops::all);
}

Graph load_graph(const std::filesystem::path& file, const std::filesystem::path& params) {
  return load_graph(
      file, params,
      mxnet_ops::all | ops::sequences | ops::strings | ops::regex | ops::text_features);
}

}  // namespace tenon
