#include "io/mxnet/import.hpp"

#include <tenon/graph/traversal.hpp>
#include <tenon/io/mxnet.hpp>

#include "io/arrays.hpp"
#include "io/file.hpp"
#include "io/mxnet/checkpoint.hpp"
#include "io/mxnet/upgrade.hpp"
#include "op/attributes.hpp"

namespace tenon {
namespace detail::mxnet {
namespace {

class ModelImport {
 public:
  ModelImport(SymbolGraph symbol, Weights weights, const Registry& registry)
      : symbol_(std::move(symbol)),
        weights_(std::move(weights)),
        mappings_(mappings_of<Mapping>(registry)),
        graph_(registry) {
    upgrade(symbol_, mappings_);
    values_.resize(symbol_.nodes.size());
  }

  Graph run() && {
    const std::vector<NodeId> order = needed_nodes();
    std::set<std::string> missing;
    for (const NodeId id : order) list_missing(symbol_.nodes[id], missing);
    if (!missing.empty()) throw Unsupported("unsupported operators: " + join(missing, ", "));
    check_weights_belong();

    for (const NodeId id : order) {
      const SymbolNode& node = symbol_.nodes[id];
      values_[id] =
          within([&] { return to_string(node); },
                 [&] { return node.is_variable() ? Values{variable(node)} : convert(node); });
    }
    for (const Entry head : symbol_.heads) {
      const AnyValue value = within([] { return "heads"; }, [&] { return look_up(head); });
      graph_.output(output_name(head), value);
    }
    for (const NodeId id : graph_.inputs()) default_dtype(graph_.value({id}), DType::f32);
    graph_.attributes() = symbol_.attrs;
    return std::move(graph_);
  }

 private:
  /// Otherwise all the weights would quietly become inputs.
  void check_weights_belong() const {
    const auto is_variable = [](const SymbolNode& node) { return node.is_variable(); };
    const auto has_array = [&](const SymbolNode& node) {
      return node.is_variable() && weights_.contains(node.name);
    };
    if (weights_.empty() || std::ranges::count_if(symbol_.nodes, is_variable) < 2 ||
        std::ranges::any_of(symbol_.nodes, has_array)) {
      return;
    }
    fail("it has no variable for any of the arrays, such as ", in_quotes(weights_.begin()->first),
         "; they belong to another model, or were saved without `export`");
  }

  bool is_label(const SymbolNode& node, int input) const {
    const auto mapping = mappings_.find(node.op);
    return mapping != mappings_.end() && mapping->second.inputs.find("label") == input;
  }

  /// What the heads depend on, labels apart, each after its inputs.
  std::vector<NodeId> needed_nodes() const {
    std::vector<NodeId> heads;
    for (const Entry head : symbol_.heads) heads.push_back(head.node);
    const auto sources = [&](NodeId id) {
      const SymbolNode& node = symbol_.nodes[id];
      std::vector<NodeId> ids;
      for (int i = 0; i < std::ssize(node.inputs); ++i) {
        if (!is_label(node, i)) ids.push_back(node.inputs[i].node);
      }
      ids.insert(ids.end(), node.control_deps.begin(), node.control_deps.end());
      return ids;
    };
    return post_order(heads, sources, [&](NodeId id) { return to_string(symbol_.nodes[id]); });
  }

  void list_missing(const SymbolNode& node, std::set<std::string>& missing) const {
    if (!node.is_variable() && !mappings_.contains(node.op)) missing.insert(node.op);
    for (const SymbolGraph& nested : node.subgraphs) {
      for (const SymbolNode& inner : nested.nodes) list_missing(inner, missing);
    }
  }

  AnyValue look_up(Entry entry) const {
    const Values& outputs = values_[entry.node];
    require(entry.index < std::ssize(outputs), symbol_.nodes[entry.node], " has no output ",
            entry.index, " in inference");
    return outputs[entry.index];
  }

  std::string output_name(Entry head) const {
    const SymbolNode& node = symbol_.nodes[head.node];
    if (node.is_variable()) return node.name;
    return concat(node.name, "_output", values_[head.node].size() > 1 ? concat(head.index) : "");
  }

  /// Variables of one name are one variable, as they are when MXNet binds them.
  AnyValue variable(const SymbolNode& node) {
    AnyValue& value = variables_[node.name];
    if (value) return value;
    const auto array = weights_.find(node.name);
    value = array != weights_.end() ? graph_.constant(array->second).named(node.name)
                                    : graph_.input(node.name, declared_type(node));
    for (const auto& [key, text] : node.attrs) graph_.annotate(value.entry().node, key, text);
    return value;
  }

  TensorType declared_type(const SymbolNode& node) {
    NodeImport declared(node, {}, graph_, false);
    TensorType type{{}, partial_shape(declared.list("__shape__"))};
    if (const std::int64_t code = declared.integer("__dtype__", -1); code >= 0) {
      type.dtype = dtype_of_code(code);
    }
    // The sizes of data are merely those that the model was trained on. Without arrays to tell
    // weights from data, the first variable is taken for the data.
    const bool is_data = !weights_.empty() || graph_.inputs().empty();
    if (is_data && type.shape.has_rank()) type.shape = Shape::of_rank(type.shape.rank());
    return type;
  }

  void default_dtype(AnyValue value, DType dtype) {
    if (value && !value.type().dtype) graph_.refine(value.entry(), {dtype});
  }

  /// A variable of no declared type takes that of the first floating-point operand beside it.
  Values typed_inputs(const SymbolNode& node) {
    Values inputs;
    std::optional<DType> common;
    // This operator exists to take operands of different types.
    if (node.op == "amp_multicast") common = DType::f32;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      inputs.push_back(is_label(node, i) ? AnyValue() : look_up(node.inputs[i]));
      const DType dtype = inputs[i] ? inputs[i].type().dtype.value_or(DType::i64) : DType::i64;
      if (!common && is_float(dtype)) common = dtype;
    }
    for (const AnyValue& input : inputs) default_dtype(input, common.value_or(DType::f32));
    return inputs;
  }

  Values convert(const SymbolNode& node) {
    const NodeId first = graph_.size();
    NodeImport import(node, typed_inputs(node), graph_, has_open_sizes_);
    Values outputs = mappings_.at(node.op).convert(import);
    import.check_all_read();
    if (node.inputs.empty()) has_open_sizes_ |= !partial_shape(import.list("shape")).is_static();
    for (AnyValue& output : outputs) {
      if (output.entry().node < first) output = import.apply(ops::Identity{}, {output});
    }

    const NodeId result = outputs[0].named(node.name).entry().node;
    for (const auto& [key, text] : node.attrs) {
      if (is_annotation(node, key)) graph_.annotate(result, key, text);
    }
    for (const NodeId source : node.control_deps) {
      const NodeId earlier = values_[source][0].entry().node;
      if (!graph_[earlier].is_leaf() && !graph_[result].is_leaf())
        graph_.control_edge(earlier, result);
    }
    return outputs;
  }

  SymbolGraph symbol_;
  Weights weights_;
  MappingTable mappings_;
  Graph graph_;
  /// By the file's node ids.
  std::vector<Values> values_;
  std::map<std::string, AnyValue> variables_;
  bool has_open_sizes_ = false;
};

}  // namespace

Graph import_model(SymbolGraph symbol, const InputFile& file, const std::filesystem::path& params,
                   const Registry& registry) {
  const std::filesystem::path checkpoint = params.empty() ? checkpoint_beside(file.path()) : params;
  Weights weights = checkpoint.empty() ? Weights() : load_checkpoint(checkpoint, registry.limits());
  // No checksum ties the two files together, so the weights could be those of a newer symbol.
  check_not_replaced(file.path(), file.version());
  return ModelImport(std::move(symbol), std::move(weights), registry).run();
}

Graph import_model(SymbolGraph symbol, const std::vector<NamedTensor>& arrays,
                   const Registry& registry) {
  return ModelImport(std::move(symbol), weights_of(arrays), registry).run();
}

}  // namespace detail::mxnet

Graph load_mxnet(const std::filesystem::path& symbol, const std::filesystem::path& params,
                 const Registry& registry) {
  return detail::about_file(symbol, [&] {
    const detail::InputFile json(symbol);
    detail::SymbolFile file = detail::decode_symbol(detail::read_file(json), registry.limits());
    require(file.tenon_version == 0, "it is in Tenon's own format, which load_graph reads");
    return detail::mxnet::import_model(std::move(file.graph), json, params, registry);
  });
}

std::vector<std::string_view> mxnet_operator_names(const Registry& registry) {
  std::vector<std::string_view> names;
  for (const auto& [name, mapping] : detail::mappings_of<detail::mxnet::Mapping>(registry))
    names.push_back(name);
  return names;
}

}  // namespace tenon
