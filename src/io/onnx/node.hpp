#pragma once

#include <functional>
#include <set>

#include <tenon/graph/graph.hpp>

#include "io/onnx/proto.hpp"
#include "io/onnx/source_files.hpp"
#include "io/onnx/value_tree.hpp"

namespace tenon::detail::onnx {

/// Where a descriptor's attribute comes from: an ONNX attribute or, as in later opsets, an input.
struct Source {
  std::string_view field;
  std::string_view attribute = field;
  int input = -1;
};

inline Source attribute_or_input(std::string_view field, int input) {
  return {field, field, input};
}

/// One ONNX node while it is converted. It remembers what the conversion has looked at, so that
/// nothing is silently ignored.
class NodeImport {
 public:
  using Values = std::vector<AnyValue>;

  struct Surroundings {
    Graph& graph;
    std::int64_t opset;
    SourceFiles& files;
    /// What `import_into` calls, with the arguments and then the captured values.
    std::function<Trees(Graph&, const GraphProto&, const Trees&, const Trees&)> import_subgraph;
    Trees captured;
    /// The value of a name in the node's scope.
    std::function<ValueTree(std::string_view)> look_up;
  };

  NodeImport(const NodeProto& proto, Trees inputs, Surroundings around)
      : proto_(proto), inputs_(std::move(inputs)), around_(std::move(around)) {}

  std::string name() const { return std::string(proto_.name); }
  Graph& graph() const { return around_.graph; }
  /// Of the default domain.
  std::int64_t opset() const { return around_.opset; }
  int input_count() const { return static_cast<int>(inputs_.size()); }
  int output_count() const { return static_cast<int>(proto_.outputs.size()); }
  /// An output with an empty name is left out, though `output_count` includes it.
  bool has_output(int i) const { return i < output_count() && !proto_.outputs[i].empty(); }
  /// The tensors that its subgraphs read from the graphs around them.
  Values captured() const { return leaves_of(around_.captured); }
  /// For an operator whose attributes name other tensors of the graph.
  AnyValue value_named(std::string_view name) const;

  /// Empty if it was left out. This and the next two refuse all but tensors of numbers.
  AnyValue optional_input(int i);
  AnyValue input(int i);
  /// The first `count`, of which some may be empty.
  Values inputs(int count);

  // For conversions that deal in other values than tensors of numbers.

  bool has_input(int i) const { return i < input_count() && static_cast<bool>(inputs_[i]); }
  /// The kind of an input, without counting it as read.
  bool input_is(int i, ValueTree::Kind kind) const {
    return has_input(i) && inputs_[i].kind == kind;
  }
  /// An input of any kind. It may be replaced before another conversion is called.
  ValueTree& tree(int i);
  Trees& captured_trees() { return around_.captured; }
  /// States the node's outputs. The conversion returns what this does.
  Values give(Trees outputs) {
    results_ = std::move(outputs);
    return {};
  }
  /// What was given, or else the tensors that the conversion has returned.
  Trees results(const Values& returned);
  /// An attribute as the file has it, or null.
  const AttributeProto* attribute(std::string_view name);
  /// Adds a subgraph's nodes to `graph`, after an input for each of `captured()`, and returns its
  /// results.
  Trees import_into(Graph& graph, const GraphProto& proto, const Trees& arguments) const {
    return around_.import_subgraph(graph, proto, arguments, around_.captured);
  }

  std::optional<AttributeValue> find(std::string_view attribute);
  /// `T` is an alternative of AttributeValue.
  template <class T>
  T get(std::string_view attribute, const T& fallback) {
    return std::get<T>(get_like(attribute, fallback));
  }
  /// A list of strings, which is empty if the attribute is absent.
  std::vector<std::string_view> texts(std::string_view attribute);
  /// A graph that takes inputs of its own, which `find` does not allow. Ask for it last.
  const GraphProto& nested(std::string_view attribute);
  /// Imports a subgraph, whose inputs have these types and are followed by one for each captured.
  Subgraph import_nested(const GraphProto& proto, const std::vector<TensorType>& inputs) const;
  /// For what cannot change the results of inference.
  void ignore(std::string_view attribute) { read_.insert(attribute); }
  /// Refuses any other value than this.
  void support_only(std::string_view attribute, const AttributeValue& value);

  /// Adds `op` under the node's name, with its attributes taken from `sources`.
  Values emit(Op op, Values ports, std::initializer_list<Source> sources = {});
  /// Adds a part of a larger conversion.
  AnyValue apply(const Op& op, const Values& ports);
  std::string part_name(std::string_view part) const { return concat(proto_.name, "/", part); }
  /// For a conversion that adds its parts to the graph directly, so that they bear the node's name.
  Graph::Scope scope() const { return {graph(), proto_.name}; }

  /// Throws if an attribute or input was never looked at.
  void check_all_read() const;

 private:
  AttributeValue get_like(std::string_view attribute, const AttributeValue& fallback);

  const NodeProto& proto_;
  Trees inputs_;
  Trees results_;
  Surroundings around_;
  std::set<std::string_view> read_;
  std::set<int> read_inputs_;
};

struct TreeImport;

struct Mapping {
  /// After its domain and a dot, unless that is the default one. After `opset6.`, it takes the
  /// place of its namesake in opsets up to 6.
  std::string_view name;
  /// It may return fewer outputs than the node has; reading one of the rest is refused.
  NodeImport::Values (*convert)(NodeImport&);
  /// Earlier opsets gave it another meaning.
  std::int64_t since = 1;
  /// A family sets this, on any of its mappings, if it has values other than tensors of numbers.
  const TreeImport* trees = nullptr;
};

/// The conversion of an operator whose inputs and attributes are the same in both worlds.
NodeImport::Values convert_directly(const Op& op, NodeImport& node);

template <class D>
Mapping direct(std::int64_t since = 1) {
  return {D::sig.name, [](NodeImport& node) { return convert_directly(D{}, node); }, since};
}

template <class... Ds>
std::vector<Mapping> all_direct() {
  return {direct<Ds>()...};
}

/// The name of a subgraph's input. It has one even if the subgraph has too few.
std::string argument_name(const GraphProto& proto, std::size_t i);

/// The value, if it is a constant already.
inline const Tensor* constant_of(AnyValue value) {
  const Constant* constant = value ? value.node().op.as<Constant>() : nullptr;
  return constant != nullptr ? &constant->value : nullptr;
}

}  // namespace tenon::detail::onnx
