#include <boost/unordered/unordered_flat_map.hpp>

#include <tenon/io/onnx.hpp>

#include "core/limits.hpp"
#include "graph/defaults.hpp"
#include "io/file.hpp"
#include "io/onnx/function.hpp"
#include "io/onnx/metadata.hpp"
#include "io/onnx/outline.hpp"
#include "io/onnx/schedule.hpp"
#include "io/onnx/sparse.hpp"
#include "io/onnx/vocabulary.hpp"
#include "op/attributes.hpp"

namespace tenon {
namespace detail::onnx {
namespace {

/// What a graph shares with its subgraphs.
struct Setting {
  const Vocabulary& vocabulary;
  SourceFiles& files;
  std::int64_t opset;
  /// How many functions and graphs it lies within.
  int calls = 0;
  int nesting = 0;

  bool holds_strings(std::string_view tensor) const {
    return vocabulary.trees() != nullptr && vocabulary.trees()->holds_strings(tensor);
  }
};

using Initialisers = std::vector<std::pair<std::string_view, Tensor>>;

/// Those of numbers.
Initialisers read_initialisers(const GraphProto& proto, const Setting& setting,
                               const Limits& limits) {
  SourceFiles& files = setting.files;
  Initialisers all;
  for (const auto* messages : {&proto.initialisers, &proto.sparse_initialisers}) {
    const bool is_dense = messages == &proto.initialisers;
    for (const std::string_view message : *messages) {
      if (is_dense && setting.holds_strings(message)) continue;
      const std::string_view name = is_dense ? tensor_name(message) : sparse_tensor_name(message);
      within([&] { return "initialiser " + in_quotes(name); },
             [&] {
               all.emplace_back(name, is_dense ? decode_tensor(message, files)
                                               : decode_sparse_tensor(message, files, limits));
             });
    }
  }
  return all;
}

Defaults defaults_of(const ModelProto& proto, const Initialisers& initialisers) {
  Defaults defaults;
  if (!proto.has_defaults()) return defaults;
  std::set<std::string_view> inputs;
  for (const ValueInfo& input : proto.graph.inputs) inputs.insert(input.name);
  for (const auto& [name, value] : initialisers) {
    if (!inputs.contains(name) || defaults.emplace(name, value).second) continue;
    fail("it has two initialisers named ", in_quotes(name));
  }
  return defaults;
}

/// Adds the nodes of one scope of names to a graph: a model's, a subgraph's or a function's.
class ScopeImport {
 public:
  ScopeImport(Graph& graph, const Setting& setting) : graph_(graph), setting_(setting) {}

  /// The inputs that have `defaults` are added as ordinary ones, so that no conversion can come to
  /// rely on a value that the caller may override.
  void import_model(const GraphProto& proto, Initialisers initialisers, const Defaults& defaults) {
    std::erase_if(initialisers, [&](const auto& each) { return defaults.contains(each.first); });
    for (const ValueInfo& input : add_initialisers(proto, initialisers)) {
      values_[input.name] = within([&] { return "input " + in_quotes(input.name); },
                                   [&] { return add_input(input, defaults); });
    }
    const Trees results = add_nodes(proto);
    // The outputs' declared shapes are not used: files often carry stale ones.
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (const TreeImport* trees = setting_.vocabulary.trees()) {
        trees->output(graph_, proto.outputs[i], results[i]);
      } else {
        graph_.output(std::string(proto.outputs[i].name), results[i].tensor);
      }
    }
  }

 private:
  ValueTree add_input(const ValueInfo& input, const Defaults& defaults) {
    if (const TreeImport* trees = setting_.vocabulary.trees()) {
      if (ValueTree tree = trees->input(graph_, input)) return tree;
    }
    TensorType type = decode_type(input.type);
    if (const auto found = defaults.find(input.name); found != defaults.end()) {
      // Exporters leave stale declarations behind.
      if (!type.dtype || !type.admits(found->second.type())) type = found->second.type();
    }
    return graph_.input(std::string(input.name), type);
  }

  Trees import_subgraph(const GraphProto& proto, const Trees& arguments,
                        const std::set<std::string_view>& names, const Trees& captured) {
    const std::vector<ValueInfo> inputs =
        add_initialisers(proto, read_initialisers(proto, setting_, graph_.registry().limits()));
    require(inputs.size() == arguments.size(), "its subgraph has ", inputs.size(), " inputs, not ",
            arguments.size());
    for (std::size_t i = 0; i < inputs.size(); ++i)
      values_[inputs[i].name] = ValueTree(arguments[i]);
    auto outer = captured.begin();
    for (const std::string_view name : names) {
      ValueTree inner = *outer++;
      for_each_leaf(inner, [&](AnyValue& leaf) {
        const Tensor* constant = constant_of(leaf);
        // Without its shape, which a branch that is never taken need not suit.
        leaf =
            graph_.input(inner.parts.empty() ? std::string(name) : concat(name, "#", graph_.size()),
                         {leaf.type().dtype});
        if (constant != nullptr) leaf = graph_.constant(*constant);
      });
      if (!values_.contains(name)) values_[name] = std::move(inner);
    }
    return add_nodes(proto);
  }

  /// Returns the inputs that are not among them.
  std::vector<ValueInfo> add_initialisers(const GraphProto& proto,
                                          const Initialisers& initialisers) {
    for (const auto& [name, value] : initialisers) {
      require(!values_.contains(name), "it has two initialisers named ", in_quotes(name));
      values_[name] = graph_.value({graph_.add_node(Constant{value}, {}, std::string(name))});
    }
    for (const std::string_view tensor : proto.initialisers) {
      if (setting_.holds_strings(tensor))
        values_[tensor_name(tensor)] = setting_.vocabulary.trees()->constant(graph_, tensor);
    }
    std::vector<ValueInfo> inputs = proto.inputs;
    std::erase_if(inputs, [&](const ValueInfo& input) { return values_.contains(input.name); });
    return inputs;
  }

  /// Returns the graph's results.
  Trees add_nodes(const GraphProto& proto) {
    for (const NodeProto* node : schedule(proto)) convert(*node);
    Trees results;
    for (const ValueInfo& output : proto.outputs) results.push_back(look_up(output.name));
    return results;
  }

  /// Empty for an input that a function's caller left out.
  ValueTree look_up(std::string_view name) const {
    if (const auto found = values_.find(name); found != values_.end()) return found->second;
    if (const auto found = refused_.find(name); found != refused_.end()) {
      throw Unsupported(found->second);
    }
    fail("nothing produces ", in_quotes(name));
  }

  void convert(const NodeProto& proto) {
    const auto label = [&] { return concat(proto.op, " ", in_quotes(proto.name)); };
    try {
      Trees inputs;
      for (const std::string_view name : proto.inputs) {
        inputs.push_back(name.empty() ? ValueTree() : look_up(name));
      }
      const FunctionProto* function = setting_.vocabulary.function_for(proto);
      Trees outputs =
          function != nullptr ? inlined(*function, proto, inputs) : mapped(proto, inputs);
      for (std::size_t i = 0; i < proto.outputs.size(); ++i) {
        if (i < outputs.size()) {
          values_[proto.outputs[i]] = std::move(outputs[i]);
        } else {
          refused_[proto.outputs[i]] = concat("output ", i, " of ", label(), " is not supported");
        }
      }
    } catch (const Error& error) {
      // Errors of inference name the node already.
      if (std::string_view(error.what()).find("\": ") != std::string::npos) throw;
      within(label, [] { throw; });
    }
  }

  Trees mapped(const NodeProto& proto, const Trees& inputs) {
    const std::set<std::string_view> names = captured_names(proto);
    Trees captured;
    for (const std::string_view name : names) captured.push_back(look_up(name));
    const auto subgraph = [&](Graph& graph, const GraphProto& nested, const Trees& arguments,
                              const Trees& outer) {
      Setting inside = setting_;
      check_limit(graph_.registry().limits(), &Limits::nesting, ++inside.nesting);
      return ScopeImport(graph, inside).import_subgraph(nested, arguments, names, outer);
    };
    NodeImport node(proto, inputs,
                    {graph_, setting_.opset, setting_.files, subgraph, std::move(captured),
                     [&](std::string_view name) { return look_up(name); }});
    const NodeImport::Values outputs = setting_.vocabulary.convert(proto, node);
    node.check_all_read();
    return node.results(outputs);
  }

  Trees inlined(const FunctionProto& function, const NodeProto& call, const Trees& inputs) {
    Setting inside = setting_;
    inside.opset = function.opset;
    check_limit(graph_.registry().limits(), &Limits::call_depth, ++inside.calls);
    const GraphProto body = instantiate(function, call);

    const Graph::Scope names(graph_, call.name);
    ScopeImport scope(graph_, inside);
    for (std::size_t i = 0; i < body.inputs.size(); ++i) {
      scope.values_[body.inputs[i].name] = i < inputs.size() ? inputs[i] : ValueTree();
    }
    for (const NodeProto* node : schedule(body)) scope.convert(*node);
    Trees outputs;
    for (std::size_t i = 0; i < call.outputs.size(); ++i)
      outputs.push_back(call.outputs[i].empty() ? ValueTree()
                                                : scope.look_up(body.outputs[i].name));
    return outputs;
  }

  Graph& graph_;
  const Setting& setting_;
  boost::unordered_flat_map<std::string_view, ValueTree> values_;
  /// Optional outputs that are not computed, each with what to tell whoever reads it.
  std::map<std::string_view, std::string> refused_;
};

Graph import_bytes(std::string_view bytes, const Registry& registry, SourceFiles& files) {
  const ModelProto proto = decode_model(bytes, registry.limits());
  const Vocabulary vocabulary(registry, proto.functions);
  vocabulary.check(proto);
  check_expansion(proto, vocabulary, registry.limits());
  const Setting setting{vocabulary, files, proto.opset};
  const Initialisers initialisers = read_initialisers(proto.graph, setting, registry.limits());
  Graph graph;
  keep_most_overridable(defaults_of(proto, initialisers), [&](const Defaults& defaults) {
    graph = Graph(registry);
    ScopeImport(graph, setting).import_model(proto.graph, initialisers, defaults);
    if (!defaults.empty()) graph = with_defaults(graph, defaults);
  });
  set_metadata(graph, decode_metadata(bytes));
  return graph;
}

}  // namespace
}  // namespace detail::onnx

Graph load_onnx(const std::filesystem::path& file, const Registry& registry) {
  return detail::about_file(file, [&] {
    detail::onnx::SourceFiles files(file);
    Graph graph =
        detail::onnx::import_bytes(detail::onnx::read_outline(files.own()), registry, files);
    files.check_unchanged();
    return graph;
  });
}

Graph load_onnx(std::span<const std::byte> bytes, const Registry& registry) {
  return detail::about_file("the model in memory", [&] {
    detail::onnx::SourceFiles none;
    return detail::onnx::import_bytes(detail::text_of(bytes), registry, none);
  });
}

std::vector<std::string_view> onnx_operator_names(const Registry& registry) {
  return detail::onnx::Vocabulary(registry, {}).operator_names();
}

}  // namespace tenon
