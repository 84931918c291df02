#pragma once

#include <tenon/io/onnx.hpp>

#include "io/onnx/node.hpp"

namespace tenon::detail::onnx {

class Vocabulary;

/// How the importer deals with values other than tensors of numbers. It reaches that code only
/// through a `Mapping`, so a program that names no such family does not link it.
struct TreeImport {
  /// Adds a model's input. The result is empty, and nothing is added, for a tensor of numbers.
  ValueTree (*input)(Graph&, const ValueInfo&);
  void (*output)(Graph&, const ValueInfo&, const ValueTree&);
  /// These two take a `TensorProto`.
  bool (*holds_strings)(std::string_view);
  ValueTree (*constant)(Graph&, std::string_view);
  /// Stands in for every `mapping`, since ordinary operators take such values too.
  NodeImport::Values (*convert)(const Mapping& mapping, NodeImport&, const Vocabulary&);
};

/// What the nodes of a model may be. By precedence: a user's operator with an `OnnxName`, one of
/// the model's functions, or a built-in mapping.
class Vocabulary {
 public:
  Vocabulary(const Registry& registry, const Functions& functions);

  /// Throws `Unsupported`, listing all that the graph and the functions it calls use and is not
  /// here.
  void check(const ModelProto& model) const;

  /// Null unless the node is a call.
  const FunctionProto* function_for(const NodeProto& node) const;
  /// For any other node.
  NodeImport::Values convert(const NodeProto& proto, NodeImport& node) const;

  /// Null if there is none of that name.
  const Mapping* find(std::string_view name) const;
  /// Null if all values must be tensors of numbers.
  const TreeImport* trees() const { return trees_; }

  /// Those of the default domain, sorted.
  std::vector<std::string_view> operator_names() const;

 private:
  struct Search;
  void search(const GraphProto& graph, std::int64_t opset, Search& state) const;
  /// Null if there is none.
  const Mapping* mapping_for(const NodeProto& node, std::int64_t opset) const;

  std::map<std::string_view, Mapping> mappings_;
  /// By domain and name.
  std::map<std::pair<std::string_view, std::string_view>, Op> named_;
  const Functions& functions_;
  const TreeImport* trees_ = nullptr;
};

}  // namespace tenon::detail::onnx
