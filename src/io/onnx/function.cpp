#include "io/onnx/function.hpp"

#include "io/onnx/schedule.hpp"
#include "op/attributes.hpp"

namespace tenon::detail::onnx {
namespace {

GraphProto substituted(GraphProto graph, const Attributes& values) {
  for (NodeProto& node : graph.nodes) {
    Attributes filled;
    for (auto [name, attribute] : node.attributes) {
      if (attribute.graph) {
        attribute.graph = std::make_shared<GraphProto>(substituted(*attribute.graph, values));
      }
      if (attribute.reference.empty()) {
        filled[name] = attribute;
      } else if (const auto found = values.find(attribute.reference); found != values.end()) {
        filled[name] = found->second;
      }
    }
    node.attributes = std::move(filled);
  }
  return graph;
}

}  // namespace

GraphProto instantiate(const FunctionProto& function, const NodeProto& call) {
  const GraphProto& body = function.body;
  require(call.inputs.size() <= body.inputs.size() && call.outputs.size() <= body.outputs.size(),
          "the function has only ", body.inputs.size(), " inputs and ", body.outputs.size(),
          " outputs");
  if (!captured_names(call).empty()) {
    throw Unsupported("a graph that is passed to a function cannot read the values around it");
  }
  Attributes values = function.defaults;
  for (const auto& [name, attribute] : call.attributes) {
    require(function.parameters.contains(name) || values.contains(name), "attribute ",
            in_quotes(name), " is not understood");
    values[name] = attribute;
  }
  return substituted(body, values);
}

}  // namespace tenon::detail::onnx
