#include <algorithm>

#include "graph/defaults.hpp"
#include "graph/replay.hpp"
#include "op/attributes.hpp"

namespace tenon {
namespace {

/// A graph attribute has the node of each optional input, so that Tenon's format saves them.
using NodesByName = std::map<std::string, NodeId>;
constexpr const char* optional_inputs_key = "optional_inputs";

}  // namespace

std::vector<NodeId> optional_inputs(const Graph& graph) {
  std::vector<NodeId> nodes;
  if (!graph.attributes().contains(optional_inputs_key)) return nodes;
  for (const auto& [name, id] : graph.attributes().get<NodesByName>(optional_inputs_key)) {
    require(graph[id].op.is<Constant>(), "optional input ", detail::in_quotes(name), " cannot be ",
            graph[id]);
    nodes.push_back(id);
  }
  std::ranges::sort(nodes);
  return nodes;
}

Graph expose_inputs(const Graph& graph, const std::vector<std::string>& names) {
  NodesByName optional;
  for (const NodeId id : optional_inputs(graph)) optional[graph[id].name] = id;

  Graph target = detail::blank_like(graph);
  std::vector<AnyValue> inputs;
  for (const NodeId id : graph.inputs()) {
    inputs.push_back(target.value({target.copy_node(graph[id], {})}));
  }
  std::vector<AnyValue> exposed(graph.size());
  for (const std::string& name : names) {
    require(optional.contains(name), "the graph has no optional input ", detail::in_quotes(name));
    exposed[optional[name]] = target.input(name, graph.type({optional[name]}));
  }

  NodesByName left;
  const auto translate = [&](NodeId id, const std::vector<AnyValue>& operands) {
    if (exposed[id]) return std::vector{exposed[id]};
    const NodeId copy = target.copy_node(graph[id], operands);
    const auto found = optional.find(graph[id].name);
    if (found != optional.end() && found->second == id) left[found->first] = copy;
    return target.values(copy);
  };
  detail::finish_like(target, graph, detail::replay(graph, target, inputs, translate));
  if (!left.empty()) target.attributes().set(optional_inputs_key, left);
  return target;
}

Graph detail::with_defaults(const Graph& graph, const Defaults& defaults) {
  Graph target(graph.registry());
  target.attributes() = graph.attributes();
  NodesByName optional;
  // Every node is copied in turn, so each keeps its id.
  for (NodeId id = 0; id < graph.size(); ++id) {
    Node node = graph[id];
    if (const auto found = defaults.find(node.name);
        node.op.is<Input>() && found != defaults.end()) {
      node.op = Constant{found->second};
      optional[node.name] = id;
    }
    std::vector<AnyValue> operands;
    for (const Entry input : node.inputs) operands.push_back(target.value(input));
    target.copy_node(node, operands);
  }
  for (NodeId id = 0; id < graph.size(); ++id) {
    for (const NodeId earlier : graph[id].after) target.control_edge(earlier, id);
  }
  for (const auto& [name, entry] : graph.outputs()) target.output(name, target.value(entry));
  target.attributes().set(optional_inputs_key, std::move(optional));
  return target;
}

void detail::keep_most_overridable(const Defaults& all,
                                   const std::function<void(const Defaults&)>& convert) {
  // Each trial converts the whole model, so there must be few. What they leave undecided is fixed.
  constexpr std::size_t most_trials = 32;
  Defaults kept;
  std::vector<std::pair<Defaults::const_iterator, Defaults::const_iterator>> groups;
  if (!all.empty()) groups.emplace_back(all.begin(), all.end());
  for (std::size_t i = 0; i < std::min(groups.size(), most_trials); ++i) {
    const auto [first, last] = groups[i];
    Defaults trial = kept;
    trial.insert(first, last);
    try {
      convert(trial);
      if (i == 0) return;
      kept = std::move(trial);
    } catch (const Error&) {
      // This throws if the fault lies with the model itself.
      if (i == 0) convert(kept);
      const auto middle = std::next(first, std::distance(first, last) / 2);
      if (middle == first) continue;
      groups.emplace_back(first, middle);
      groups.emplace_back(middle, last);
    }
  }
  convert(kept);
}

void detail::forget_optional_inputs(Graph& graph) {
  if (graph.attributes().contains(optional_inputs_key)) {
    graph.attributes().take<NodesByName>(optional_inputs_key);
  }
}

}  // namespace tenon
