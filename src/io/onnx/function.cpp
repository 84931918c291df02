#include "io/onnx/function.hpp"

#include "core/limits.hpp"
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

class NodeCounter {
 public:
  NodeCounter(const Vocabulary& vocabulary, const Limits& limits)
      : vocabulary_(vocabulary), limits_(limits) {}

  std::int64_t count(const GraphProto& graph, int calls) {
    std::int64_t nodes = 0;
    for (const NodeProto& node : graph.nodes) {
      for (const auto& [name, attribute] : node.attributes) {
        if (attribute.graph) nodes += count(*attribute.graph, calls);
      }
      const FunctionProto* function = vocabulary_.function_for(node);
      nodes += 1 + (function != nullptr ? count(*function, node, calls + 1) : 0);
      check_limit(limits_, &Limits::nodes, nodes);
    }
    return nodes;
  }

 private:
  std::int64_t count(const FunctionProto& function, const NodeProto& call, int calls) {
    const auto [known, is_new] = counts_.try_emplace(&function);
    check_limit(limits_, &Limits::call_depth, calls);
    if (is_new) known->second = count(function.body, calls);
    require(known->second.has_value(), call.op, " ", in_quotes(call.name),
            ": the function calls itself");
    return known->second.value_or(0);
  }

  const Vocabulary& vocabulary_;
  const Limits& limits_;
  /// Empty while the function is being counted.
  std::map<const FunctionProto*, std::optional<std::int64_t>> counts_;
};

}  // namespace

void check_expansion(const ModelProto& model, const Vocabulary& vocabulary, const Limits& limits) {
  NodeCounter(vocabulary, limits).count(model.graph, 0);
}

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
