/// Infers the element type and shape of every tensor, in subgraphs too. Knowledge flows forwards to
/// results, and backwards to inputs such as weights:
///
///     %x : f32[8,20]                       %x : f32[8,20]
///     %w : [...]                      =>   %w : f32[10,20]
///     %y = Dense(%x, %w, units=10)         %y = Dense(%x, %w, units=10) : f32[8,10]

#include "graph/infer.hpp"

#include <tenon/pass/passes.hpp>

#include "graph/defaults.hpp"
#include "op/attribute_text.hpp"
#include "op/attributes.hpp"
#include "pass/nested.hpp"

namespace tenon {
namespace {

/// The type that a leaf's annotations state, as far as it is not known already.
TensorType annotated_type(const Node& node, const passes::InferFrom& hints) {
  using Integers = std::vector<std::int64_t>;
  TensorType type;
  const auto shape = node.annotations.find(hints.shape_key);
  if (shape != node.annotations.end() && shape->second != "None" &&
      !node.outputs[0].shape.is_static()) {
    const AttributeValue sizes = detail::parse_attribute(shape->second, Integers());
    type.shape = Shape();
    for (const std::int64_t size : std::get<Integers>(sizes))
      type.shape.push_back(size == -1 ? Dim() : Dim(size));
  }
  const auto dtype = node.annotations.find(hints.dtype_key);
  if (dtype != node.annotations.end() && !node.outputs[0].dtype) {
    type.dtype = detail::find_dtype(dtype->second);
    require(type.dtype.has_value(), detail::in_quotes(dtype->second), " is not a dtype");
  }
  return type;
}

}  // namespace

Graph passes::InferFrom::operator()(Graph graph) const {
  require(inputs.size() <= graph.inputs().size(), "the graph has ", graph.inputs().size(),
          " inputs, but ", inputs.size(), " types are given");
  for (std::size_t i = 0; i < inputs.size(); ++i) graph.refine({graph.inputs()[i]}, inputs[i]);
  for (const auto* leaves : {&graph.inputs(), &graph.variables()}) {
    for (const NodeId id : *leaves) {
      graph.refine({id}, detail::within([&] { return to_string(graph[id]); },
                                        [&] { return annotated_type(graph[id], *this); }));
    }
  }
  return infer(std::move(graph));
}

Graph passes::Infer::operator()(Graph graph) const {
  // The types that it finds may hold only for the defaults.
  detail::forget_optional_inputs(graph);
  if (graph.has_analysis<Inferred>()) return graph;
  detail::infer_graph(graph);
  graph = detail::transform_subgraphs(std::move(graph), *this);
  Inferred summary;
  for (NodeId id = 0; id < graph.size(); ++id) {
    for (const TensorType& type : graph[id].outputs) summary.unknown += type.is_static() ? 0 : 1;
  }
  graph.attach(summary);
  return graph;
}

}  // namespace tenon
