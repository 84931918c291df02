#include <tenon/io/graph_file.hpp>

#include "graph/infer.hpp"
#include "io/arrays.hpp"
#include "io/file.hpp"
#include "io/mxnet/import.hpp"
#include "io/symbol/origin.hpp"
#include "io/symbol/params.hpp"
#include "op/attributes.hpp"

namespace tenon {
namespace detail {
namespace {

void list_missing(const SymbolGraph& graph, const Registry& registry,
                  std::set<std::string>& missing) {
  for (const SymbolNode& node : graph.nodes) {
    if (!node.is_variable() && !find_operator(node, registry)) {
      missing.insert(missing_operator(node, registry));
    }
    for (const SymbolGraph& nested : node.subgraphs) list_missing(nested, registry, missing);
  }
}

struct Restorer {
  const Registry& registry;
  std::vector<NamedTensor> arrays;

  Graph graph(const SymbolGraph& saved) const {
    Graph graph(registry);
    // Nodes keep their order, since that is the order of the reads and writes of variables.
    for (const SymbolNode& node : saved.nodes) {
      within([&] { return to_string(node); }, [&] { add(graph, node, saved); });
    }
    for (NodeId id = 0; id < graph.size(); ++id) {
      // The types are the file's claim, which each operator must accept.
      infer_node(graph[id], ports_of(graph, graph[id]), registry);
      for (const NodeId earlier : saved.nodes[id].control_deps) graph.control_edge(earlier, id);
    }
    // It throws if control edges form a cycle.
    graph.order();
    for (std::size_t i = 0; i < saved.heads.size(); ++i) {
      graph.output(saved.head_names[i], graph.value(saved.heads[i]));
    }
    graph.attributes() = saved.attrs;
    return graph;
  }

  void add(Graph& graph, const SymbolNode& saved, const SymbolGraph& whole) const {
    std::vector<AnyValue> inputs;
    for (const Entry input : saved.inputs) {
      if (input.node >= graph.size()) {
        fail("it reads ", whole.nodes[input.node],
             ", which does not come before it: the nodes are out of order or form a cycle");
      }
      inputs.push_back(graph.value(input));
    }
    Node node{op(saved), saved.name, {}, saved.outputs};
    node.annotations = saved.annotations;
    require(node.op.output_count() == std::ssize(node.outputs), "it has ", node.op.output_count(),
            " outputs, not ", node.outputs.size());
    require(!node.is_leaf() || node.op.is<Constant>() || !graph.find_leaf(node.name),
            "another input or variable has that name");
    for (const TensorType& type : node.outputs) {
      require(type.admits(type), "layout ", type.layout, " does not suit ", type.shape);
    }
    const NodeId id = graph.copy_node(node, inputs);
    graph.place(id, saved.device);
    for (std::size_t i = 0; i < graph[id].inputs.size(); ++i) {
      require(graph[id].inputs[i].version == saved.inputs[i].version, "input ", i, " has version ",
              saved.inputs[i].version, ", but the nodes before it give ",
              graph[id].inputs[i].version);
    }
  }

  Op op(const SymbolNode& saved) const {
    const std::optional<Op> found =
        saved.is_variable() ? leaf(saved.leaf) : find_operator(saved, registry);
    if (!found) fail("the registry lacks its operator");
    Op op = found->parse(saved.attrs);
    for (const auto& [name, number] : saved.tensors) {
      require(number >= 0 && number < std::ssize(arrays), "there is no array ", number, " among ",
              arrays.size());
      require(std::holds_alternative<Tensor>(op.attribute(name)), name, " is not a tensor");
      op = op.with(name, arrays[number].tensor);
    }
    for (const SymbolGraph& nested : saved.subgraphs) {
      op = op.with(nested.attribute, std::make_shared<const Graph>(graph(nested)));
    }
    for (const std::string& name : saved.deferred) op = op.deferring(name);
    return op.with_types(List<DType, Signature::max_types>::from(saved.types));
  }

  static Op leaf(std::string_view name) {
    for (const Op& op : {Op(Input{}), Op(Constant{}), Op(Variable{})}) {
      if (op.name() == name) return op;
    }
    fail("a leaf cannot be ", in_quotes(name));
  }
};

void check_operators(const SymbolFile& symbol, const Registry& registry) {
  std::set<std::string> missing;
  list_missing(symbol.graph, registry, missing);
  if (!missing.empty()) throw Unsupported("the registry lacks operators: " + join(missing, ", "));
}

/// A graph without tensors needs only its JSON.
bool has_arrays(const SymbolFile& symbol) {
  return symbol.params_crc32 != crc32(encode_arrays({}));
}

std::vector<NamedTensor> arrays_of(const SymbolFile& symbol, std::string_view bytes,
                                   const Limits& limits) {
  std::vector<NamedTensor> arrays = decode_arrays(bytes, limits);
  require(crc32(bytes) == symbol.params_crc32,
          "these are not the arrays that the graph was saved with");
  return arrays;
}

}  // namespace
}  // namespace detail

Graph load_graph(const std::filesystem::path& file, const std::filesystem::path& params,
                 const Registry& registry) {
  using namespace detail;
  return about_file(file, [&] {
    const InputFile json(file);
    SymbolFile symbol = decode_symbol(read_file(json), registry.limits());
    if (symbol.tenon_version == 0) {
      return mxnet::import_model(std::move(symbol.graph), json, params, registry);
    }
    check_operators(symbol, registry);
    Restorer restorer{registry, {}};
    if (has_arrays(symbol)) {
      const std::filesystem::path named = params.empty() ? params_beside(file) : params;
      const std::filesystem::path pending = pending_params(named, symbol.params_crc32);
      std::error_code ignored;
      const std::filesystem::path& found =
          std::filesystem::exists(pending, ignored) ? pending : named;
      restorer.arrays =
          about_file(found, [&] { return arrays_of(symbol, read_file(found), registry.limits()); });
    }
    return restorer.graph(symbol.graph);
  });
}

Graph load_graph(std::span<const std::byte> json, std::span<const std::byte> params,
                 const Registry& registry) {
  using namespace detail;
  SymbolFile symbol = decode_symbol(text_of(json), registry.limits());
  if (symbol.tenon_version == 0) {
    const auto arrays = params.empty() ? std::vector<NamedTensor>()
                                       : decode_arrays(text_of(params), registry.limits());
    return mxnet::import_model(std::move(symbol.graph), arrays, registry);
  }
  check_operators(symbol, registry);
  Restorer restorer{registry, {}};
  if (has_arrays(symbol)) restorer.arrays = arrays_of(symbol, text_of(params), registry.limits());
  return restorer.graph(symbol.graph);
}

}  // namespace tenon
