#include "ops/control/capture.hpp"

#include <map>

#include "graph/open_sizes.hpp"

namespace tenon::detail {
namespace {

/// For each node, whether it lies on a path from a parameter to a result.
std::vector<bool> nodes_between(const std::vector<AnyValue>& parameters,
                                const std::vector<AnyValue>& results) {
  const Graph& graph = parameters[0].graph();
  const NodeId first = parameters[0].entry().node;
  std::vector<bool> depends(graph.size());
  for (const AnyValue& parameter : parameters) depends[parameter.entry().node] = true;
  for (NodeId id = first; id < graph.size(); ++id) {
    const auto is_dependent = [&](Entry input) { return input && depends[input.node]; };
    if (std::ranges::none_of(graph[id].inputs, is_dependent)) continue;
    require(!graph.is_pinned(id), graph[id],
            " has effects or a control edge, so it cannot be part ",
            "of a function that runs many times");
    depends[id] = true;
  }
  std::vector<bool> is_inside(graph.size());
  for (const AnyValue& result : results) {
    require(static_cast<bool>(result), "the function returns an empty value");
    require(&result.graph() == &graph, "a value of another graph cannot be used here");
    is_inside[result.entry().node] = depends[result.entry().node];
  }
  for (NodeId id = graph.size() - 1; id >= first; --id) {
    for (const Entry input : graph[id].inputs) {
      if (is_inside[id] && input) is_inside[input.node] = depends[input.node];
    }
  }
  return is_inside;
}

}  // namespace

AnyValue add_parameter(Graph& graph, const TensorType& type) {
  const ops::Parameter op;
  return graph.value({graph.copy_node({op, graph.unique_name(op), {}, {type}}, {})});
}

Closure closure_of(const std::vector<AnyValue>& parameters, const std::vector<AnyValue>& results) {
  Graph& graph = parameters[0].graph();
  const std::vector<bool> is_inside = nodes_between(parameters, results);
  Closure closure{Graph(graph.registry()), {}};
  Graph& body = closure.body;
  body.reorder_automatically(false);
  set_size_table(body, size_table_of(graph));

  std::map<Entry, AnyValue> copies;
  const auto add_input = [&](const AnyValue& value) {
    return body.input(body.unique_name(Input{}, value.node().name), value.type());
  };
  for (const AnyValue& parameter : parameters) copies[parameter.entry()] = add_input(parameter);
  const auto inside = [&](const AnyValue& value) {
    AnyValue& copy = copies[value.entry()];
    if (!value || copy) return copy;
    // Integers may decide shapes. A real constant may be asked for its gradient, or be trained.
    if (value.node().op.is<Constant>() &&
        (is_integer(value.dtype()) || value.dtype() == DType::boolean)) {
      return copy = body.value({body.copy_node(value.node(), {})});
    }
    closure.captured.push_back(value);
    return copy = add_input(value);
  };
  for (NodeId id = parameters.back().entry().node + 1; id < graph.size(); ++id) {
    if (!is_inside[id]) continue;
    std::vector<AnyValue> inputs;
    for (const Entry input : graph[id].inputs) {
      if (input.version != graph.version(input.node)) {
        fail(graph[id], " reads ", graph[input.node], ", which is written afterwards; let it read ",
             "an Identity of it");
      }
      inputs.push_back(inside(graph.value(input)));
    }
    for (const AnyValue& copy : body.values(body.copy_node(graph[id], inputs))) {
      copies[{id, copy.entry().index}] = copy;
    }
  }
  for (const AnyValue& result : results) body.output("", inside(result));
  return closure;
}

}  // namespace tenon::detail
