#pragma once

#include <tenon/io/onnx.hpp>

#include "io/onnx/node.hpp"

namespace tenon::detail::onnx {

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

  /// Those of the default domain, sorted.
  std::vector<std::string_view> operator_names() const;

 private:
  struct Search;
  void search(const GraphProto& graph, std::int64_t opset, Search& state) const;

  std::map<std::string_view, Mapping> mappings_;
  /// By domain and name.
  std::map<std::pair<std::string_view, std::string_view>, Op> named_;
  const Functions& functions_;
};

}  // namespace tenon::detail::onnx
