#include <tenon/io/graph_file.hpp>

#include "core/limits.hpp"
#include "io/arrays.hpp"
#include "io/file.hpp"
#include "io/symbol/origin.hpp"
#include "io/symbol/params.hpp"
#include "io/symbol/symbol.hpp"

namespace tenon {
namespace detail {
namespace {

SymbolGraph describe(const Graph& graph, std::vector<NamedTensor>& arrays);

/// As in MXNet's checkpoints. It is only for people: nodes refer to arrays by number.
std::string array_name(const Node& node, std::string_view attribute) {
  if (!node.is_leaf()) return concat("arg:", node.name, ".", attribute);
  return (node.op.is<Variable>() ? "aux:" : "arg:") + node.name;
}

SymbolNode describe(const Node& node, std::vector<NamedTensor>& arrays) {
  const Op& op = node.op;
  const std::vector<std::string_view> deferred = op.deferred();
  SymbolNode saved{.op = std::string(op.name()),
                   .name = node.name,
                   .inputs = node.inputs,
                   .attrs = op.dictionary(),
                   .control_deps = node.after,
                   .types = {op.chosen_types().begin(), op.chosen_types().end()},
                   .deferred = {deferred.begin(), deferred.end()},
                   .annotations = node.annotations,
                   .device = node.device,
                   .outputs = node.outputs};
  if (node.is_leaf()) saved.leaf = std::exchange(saved.op, "null");
  for (const std::string_view name : op.attribute_names()) {
    if (std::ranges::count(deferred, name) > 0) continue;
    const AttributeValue value = op.attribute(name);
    if (const auto* tensor = std::get_if<Tensor>(&value)) {
      saved.tensors.emplace(name, arrays.size());
      arrays.push_back({array_name(node, name), *tensor});
    } else if (const auto* nested = std::get_if<Subgraph>(&value); nested != nullptr && *nested) {
      saved.subgraphs.emplace_back(describe(**nested, arrays)).attribute = name;
    }
  }
  return saved;
}

SymbolGraph describe(const Graph& graph, std::vector<NamedTensor>& arrays) {
  // It throws if control edges form a cycle, with which the file could never be loaded.
  graph.order();
  SymbolGraph saved;
  saved.attrs = graph.attributes();
  for (NodeId id = 0; id < graph.size(); ++id) saved.nodes.push_back(describe(graph[id], arrays));
  for (const auto& [name, entry] : graph.outputs()) {
    saved.heads.push_back(entry);
    saved.head_names.push_back(name);
  }
  return saved;
}

int nesting_of(const SymbolGraph& graph) {
  int deepest = 0;
  for (const SymbolNode& node : graph.nodes) {
    for (const SymbolGraph& nested : node.subgraphs)
      deepest = std::max(deepest, 1 + nesting_of(nested));
  }
  return deepest;
}

}  // namespace
}  // namespace detail

void save_graph(const Graph& graph, const std::filesystem::path& file, const SaveOptions& options) {
  detail::about_file(file, [&] {
    require(detail::has_extension(file, ".json"), "a graph file's name must end in .json");
    std::vector<NamedTensor> arrays;
    detail::SymbolFile symbol{detail::describe(graph, arrays), detail::format_version};
    detail::record_origins(graph, symbol.graph);
    const std::string params = detail::encode_arrays(arrays);
    symbol.params_crc32 = detail::crc32(params);
    detail::check_limit(graph.registry().limits(), &Limits::nesting,
                        detail::nesting_of(symbol.graph));
    detail::write_pair(file, detail::encode_symbol(symbol), params, symbol.params_crc32, options);
  });
}

}  // namespace tenon
