/// Adapts a graph to inputs that arrive in other layouts than it was built for. With x in NHWC:
///
///     %a = Relu(%x)            %a = Relu(%x)
///     %y = Conv(%a, %w)   =>   %r = Reorder(%a, from="NHWC", to="NCHW")
///                              %y = Conv(%r, %w)

#include <tenon/pass/passes.hpp>

#include "graph/layouts.hpp"
#include "graph/replay.hpp"
#include "op/attributes.hpp"

namespace tenon {
namespace {

/// The type of the same tensor when it arrives in `layout`.
TensorType arriving_in(const TensorType& type, const Layout& layout) {
  Graph scratch;
  return scratch.reorder(scratch.input("input", type), layout).type();
}

}  // namespace

Graph passes::CorrectLayout::operator()(const Graph& graph) const {
  for (const auto& [name, layout] : inputs) {
    const std::optional<NodeId> id = graph.find_leaf(name);
    require(id && graph[*id].op.is<Input>(), "there is no input named ", detail::in_quotes(name));
  }
  Graph target = detail::blank_like(graph);
  std::vector<AnyValue> arguments;
  for (const NodeId id : graph.inputs()) {
    Node input = graph[id];
    if (const auto given = inputs.find(input.name); given != inputs.end()) {
      input.outputs[0] = arriving_in(input.outputs[0], given->second);
    }
    arguments.push_back(target.value({target.copy_node(input, {})}));
  }

  const auto translate = [&](NodeId id, const std::vector<AnyValue>& values) {
    const Node& node = graph[id];
    std::vector<Layout> previous;
    bool unchanged = true;
    const auto had = [&](Entry input) { return input ? graph.type(input) : TensorType(); };
    for (const Entry input : node.inputs) previous.push_back(had(input).layout);
    const detail::LaidOut laid =
        detail::within([&] { return to_string(node); },
                       [&] { return detail::lay_out(node.op, values, previous, true); });
    for (std::size_t i = 0; i < values.size(); ++i) {
      unchanged = unchanged && (!laid.inputs[i] || laid.inputs[i].type() == had(node.inputs[i]));
    }
    Node changed = node;
    changed.op = laid.op;
    const NodeId added = unchanged && laid.op == node.op
                             ? target.copy_node(node, laid.inputs)
                             : detail::add_like(target, changed, laid.inputs, {});
    for (int i = 0; i < std::min(std::ssize(laid.outputs), std::ssize(node.outputs)); ++i) {
      target.refine({added, i}, {.layout = laid.outputs[i]});
    }
    return target.values(added);
  };
  detail::finish_like(target, graph, detail::replay(graph, target, arguments, translate));
  return target;
}

}  // namespace tenon
