#pragma once

#include "io/onnx/export/writer.hpp"

namespace tenon::detail::onnx {

/// One node while it is written.
struct NodeExport {
  GraphWriter& out;
  const Node& node;
  Ports ports;
  /// For all its inputs, deferred attributes too. One that was left out has an empty name.
  Names inputs;

  /// Its descriptor. A deferred attribute comes from an input, so its field here means nothing.
  template <class D>
  const D& op() const {
    return *static_cast<const D*>(node.op.descriptor());
  }
  /// The element type of an input.
  DType dtype(int input = 0) const { return ports.input_type(input).element(); }
  bool is_deferred(std::string_view attribute) const {
    return std::ranges::count(node.op.deferred(), attribute) > 0;
  }
  /// An attribute as a tensor of `dtype`, whether or not it is deferred. An empty list gives an
  /// empty name, unless it is `needed`.
  std::string argument(std::string_view attribute, DType dtype = DType::i64,
                       bool needed = false) const;
};

using Writer = Names (*)(const NodeExport&);

/// For an operator that ONNX has a counterpart of; otherwise null.
Writer writer_of(const Op& op);

/// Any formula, as the primitives that it is traced to.
Names write_formula_parts(const NodeExport& node);

/// Any view, as a Reshape.
Names write_view(const NodeExport& node);

/// Writes the nodes of `graph` on these inputs, and returns its outputs.
Names write_nodes(GraphWriter& out, const Graph& graph, const Names& inputs);

}  // namespace tenon::detail::onnx
