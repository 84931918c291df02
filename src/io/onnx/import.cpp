#include <unordered_map>

#include <tenon/io/onnx.hpp>

#include "core/limits.hpp"
#include "io/file.hpp"
#include "io/mapped_file.hpp"
#include "io/onnx/function.hpp"
#include "io/onnx/schedule.hpp"
#include "io/onnx/sparse.hpp"
#include "io/onnx/vocabulary.hpp"
#include "op/attributes.hpp"

namespace tenon {
namespace detail::onnx {
namespace {

using Values = NodeImport::Values;
using Captures = std::vector<std::pair<std::string_view, AnyValue>>;

/// What a graph shares with its subgraphs.
struct Setting {
  const Vocabulary& vocabulary;
  /// Empty and null for a model in memory.
  const std::filesystem::path& file;
  const MappedFile* mapping;
  std::int64_t opset;
  /// How many functions and graphs it lies within.
  int calls = 0;
  int nesting = 0;
};

/// Adds the nodes of one scope of names to a graph: a model's, a subgraph's or a function's.
class ScopeImport {
 public:
  ScopeImport(Graph& graph, const Setting& setting) : graph_(graph), setting_(setting) {}

  void import_model(const GraphProto& proto) {
    for (const ValueInfo& input : add_initialisers(proto)) {
      const TensorType type = within([&] { return "input " + in_quotes(input.name); },
                                     [&] { return decode_type(input.type); });
      values_[input.name] = graph_.input(std::string(input.name), type);
    }
    add_nodes_and_outputs(proto);
  }

 private:
  void import_subgraph(const GraphProto& proto, const std::vector<TensorType>& types,
                       const Captures& captures) {
    const std::vector<ValueInfo> inputs = add_initialisers(proto);
    require(inputs.size() == types.size(), "its subgraph has ", inputs.size(), " inputs, not ",
            types.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      values_[inputs[i].name] = graph_.input(std::string(inputs[i].name), types[i]);
    }
    for (const auto& [name, outer] : captures) {
      // Without its shape, which a branch that is never taken need not suit.
      const AnyValue input = outer ? graph_.input(std::string(name), {outer.type().dtype}) : outer;
      const Tensor* constant = constant_of(outer);
      values_.try_emplace(name, constant != nullptr ? graph_.constant(*constant) : input);
    }
    add_nodes_and_outputs(proto);
  }

  /// Returns the inputs that are left: older files list their weights as inputs too.
  std::vector<ValueInfo> add_initialisers(const GraphProto& proto) {
    const auto add = [&](std::string_view name, std::string_view message, const auto& decode) {
      const Tensor value = within([&] { return "initialiser " + in_quotes(name); },
                                  [&] { return decode(message, setting_.file); });
      if (setting_.mapping != nullptr) setting_.mapping->release(message);
      require(!values_.contains(name), "it has two initialisers named ", in_quotes(name));
      values_[name] = graph_.value({graph_.add_node(Constant{value}, {}, std::string(name))});
    };
    for (const std::string_view each : proto.initialisers)
      add(tensor_name(each), each, decode_tensor);
    for (const std::string_view each : proto.sparse_initialisers) {
      add(sparse_tensor_name(each), each, [&](std::string_view message, const auto& file) {
        return decode_sparse_tensor(message, file, graph_.registry().limits());
      });
    }
    std::vector<ValueInfo> inputs = proto.inputs;
    std::erase_if(inputs, [&](const ValueInfo& input) { return values_.contains(input.name); });
    return inputs;
  }

  void add_nodes_and_outputs(const GraphProto& proto) {
    for (const NodeProto* node : schedule(proto)) convert(*node);
    // The outputs' declared shapes are not used: files often carry stale ones.
    for (const ValueInfo& output : proto.outputs) {
      graph_.output(std::string(output.name), look_up(output.name));
    }
  }

  /// Empty for an input that a function's caller left out.
  AnyValue look_up(std::string_view name) const {
    if (const auto found = values_.find(name); found != values_.end()) return found->second;
    if (const auto found = refused_.find(name); found != refused_.end()) {
      throw Unsupported(found->second);
    }
    fail("nothing produces ", in_quotes(name));
  }

  void convert(const NodeProto& proto) {
    const std::string label = concat(proto.op, " ", in_quotes(proto.name));
    try {
      Values inputs;
      for (const std::string_view name : proto.inputs) {
        inputs.push_back(name.empty() ? AnyValue() : look_up(name));
      }
      const FunctionProto* function = setting_.vocabulary.function_for(proto);
      const Values outputs =
          function != nullptr ? inlined(*function, proto, inputs) : mapped(proto, inputs);
      for (std::size_t i = 0; i < proto.outputs.size(); ++i) {
        if (i < outputs.size()) {
          values_[proto.outputs[i]] = outputs[i];
        } else {
          refused_[proto.outputs[i]] = concat("output ", i, " of ", label, " is not supported");
        }
      }
    } catch (const Error& error) {
      // Errors of inference name the node already.
      if (std::string_view(error.what()).find("\": ") != std::string::npos) throw;
      within([&]() -> const std::string& { return label; }, [] { throw; });
    }
  }

  Values mapped(const NodeProto& proto, const Values& inputs) {
    Captures captures;
    Values captured;
    for (const std::string_view name : captured_names(proto)) {
      const AnyValue value = captures.emplace_back(name, look_up(name)).second;
      if (value) captured.push_back(value);
    }
    const auto subgraph = [&](const GraphProto& nested, const std::vector<TensorType>& types) {
      Graph graph(graph_.registry());
      Setting inside = setting_;
      check_limit(graph_.registry().limits(), &Limits::nesting, ++inside.nesting);
      ScopeImport(graph, inside).import_subgraph(nested, types, captures);
      return std::make_shared<const Graph>(std::move(graph));
    };
    NodeImport node(proto, inputs,
                    {graph_, setting_.opset, setting_.file, subgraph, std::move(captured)});
    Values outputs = setting_.vocabulary.convert(proto, node);
    node.check_all_read();
    return outputs;
  }

  Values inlined(const FunctionProto& function, const NodeProto& call, const Values& inputs) {
    Setting inside = setting_;
    inside.opset = function.opset;
    check_limit(graph_.registry().limits(), &Limits::call_depth, ++inside.calls);
    const GraphProto body = instantiate(function, call);

    const Graph::Scope names(graph_, call.name);
    ScopeImport scope(graph_, inside);
    for (std::size_t i = 0; i < body.inputs.size(); ++i) {
      scope.values_[body.inputs[i].name] = i < inputs.size() ? inputs[i] : AnyValue();
    }
    for (const NodeProto* node : schedule(body)) scope.convert(*node);
    Values outputs(call.outputs.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (!call.outputs[i].empty()) outputs[i] = scope.look_up(body.outputs[i].name);
    }
    return outputs;
  }

  Graph& graph_;
  const Setting& setting_;
  std::unordered_map<std::string_view, AnyValue> values_;
  /// Optional outputs that are not computed, each with what to tell whoever reads it.
  std::unordered_map<std::string_view, std::string> refused_;
};

Graph import_bytes(std::string_view bytes, const Registry& registry,
                   const std::filesystem::path& file = {}, const MappedFile* mapping = nullptr) {
  const ModelProto proto = decode_model(bytes, registry.limits());
  const Vocabulary vocabulary(registry, proto.functions);
  vocabulary.check(proto.graph, proto.opset);
  check_expansion(proto, vocabulary, registry.limits());
  const Setting setting{vocabulary, file, mapping, proto.opset};
  // Reading the structure has touched pages all over the file.
  if (mapping != nullptr) mapping->release(bytes);
  Graph graph(registry);
  ScopeImport(graph, setting).import_model(proto.graph);
  return graph;
}

}  // namespace
}  // namespace detail::onnx

Graph load_onnx(const std::filesystem::path& file, const Registry& registry) {
  return detail::about_file(file, [&] {
    const detail::MappedFile mapping(file);
    return detail::onnx::import_bytes(mapping.bytes(), registry, file, &mapping);
  });
}

Graph load_onnx(std::span<const std::byte> bytes, const Registry& registry) {
  return detail::onnx::import_bytes(detail::text_of(bytes), registry);
}

std::vector<std::string_view> onnx_operator_names(const Registry& registry) {
  return detail::onnx::Vocabulary(registry, {}).operator_names();
}

}  // namespace tenon
