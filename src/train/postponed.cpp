#include "train/postponed.hpp"

#include <map>
#include <set>

#include <tenon/ops/control.hpp>
#include <tenon/ops/training.hpp>

#include "graph/infer.hpp"
#include "graph/open_sizes.hpp"
#include "graph/replay.hpp"
#include "ops/elementwise/formula.hpp"
#include "pass/fold.hpp"
#include "runtime/stages.hpp"
#include "train/attention_rule.hpp"
#include "train/reverse_mode.hpp"

namespace tenon {
namespace detail {

bool is_settled(const Graph& graph, const std::vector<bool>& nodes) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const bool is_known =
        node.op.deferred_count() == 0 && std::ranges::all_of(node.outputs, &TensorType::is_static);
    if (nodes[id] && !is_known) return false;
  }
  return true;
}

bool try_settle(Graph& graph, const std::vector<AnyValue>& values) {
  if (size_table_of(graph) || is_settled(graph, ancestors(graph, values))) return true;
  infer_graph(graph);
  return is_settled(graph, ancestors(graph, values));
}

bool has_training_hooks(const Op& op, const Ports& /*ports*/) {
  return has_gradient_rule(op) || op.record().in_training != nullptr;
}

Graph settled(Graph graph) {
  infer_graph(graph);
  if (!size_table_of(graph) && is_settled(graph, std::vector(graph.size(), true))) return graph;
  return fold_with(evaluator_on(cpu({.threads = 1})), std::move(graph), has_training_hooks);
}

Graph settled_part(Graph part, const Graph& outer) {
  return size_table_of(outer) ? std::move(part) : settled(std::move(part));
}

Graph settled_for(const Subgraph& part, const std::vector<TensorType>& types, const Graph& outer) {
  const std::shared_ptr<SizeTable> sizes = size_table_of(outer);
  for (const TensorType& type : types) {
    if (!type.dtype || !(sizes ? type.shape.has_extents() : type.shape.is_static())) {
      throw NotKnown("the shape of an argument is not known");
    }
  }
  Graph typed = *specialise(part, Ports({types.begin(), types.end()}, {}));
  set_size_table(typed, sizes);
  return settled(std::move(typed));
}

std::vector<TensorType> types_of(const std::vector<AnyValue>& values) {
  std::vector<TensorType> types(values.size());
  std::ranges::transform(values, types.begin(), &AnyValue::type);
  return types;
}

Subgraph forward_graph(const std::vector<AnyValue>& ys, const std::vector<AnyValue>& xs,
                       std::vector<AnyValue>& arguments) {
  Graph& graph = ys[0].graph();
  std::vector<AnyValue> ends = ys;
  ends.insert(ends.end(), xs.begin(), xs.end());
  const std::vector<bool> is_needed = ancestors(graph, ends);
  std::set<NodeId> makes_x;
  for (const AnyValue& x : xs) makes_x.insert(x.entry().node);

  // A node is copied into the forward graph, or else its outputs are passed in.
  Graph forward = blank_like(graph);
  std::map<Entry, AnyValue> inside;
  std::vector<bool> is_active(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (!is_needed[id]) continue;
    const bool reads_active =
        std::ranges::any_of(node.inputs, [&](Entry in) { return in && is_active[in.node]; });
    is_active[id] = reads_active || makes_x.contains(id);
    require(!reads_active || can_repeat(graph, node), node,
            " cannot be run again, so a gradient through it needs known shapes");
    const bool is_given = (node.is_leaf() && !node.is_constant) || node.op.is<ops::Parameter>();
    const bool is_copied = reads_active || (!is_active[id] && can_repeat(graph, node) && !is_given);
    std::vector<AnyValue> values;
    if (is_copied) {
      for (const Entry input : node.inputs) values.push_back(inside[{input.node, input.index}]);
      values = forward.values(forward.copy_node(node, values));
    } else {
      for (const AnyValue& value : graph.values(id)) {
        values.push_back(forward.input(concat("input_", arguments.size()), value.type()));
        arguments.push_back(value);
      }
    }
    for (int i = 0; i < std::ssize(values); ++i) inside[{id, i}] = values[i];
  }
  for (const AnyValue& end : ends) forward.output("", inside[end.entry()]);
  return std::make_shared<const Graph>(std::move(forward));
}

std::vector<AnyValue> postponed_gradients(const std::vector<AnyValue>& ys,
                                          const std::vector<AnyValue>& xs,
                                          const std::vector<AnyValue>& heads) {
  Graph& graph = ys[0].graph();
  std::vector<AnyValue> arguments = heads;
  const ops::Gradient op{forward_graph(ys, xs, arguments), static_cast<int>(ys.size())};
  return graph.values(graph.add_node(op, arguments));
}

}  // namespace detail

namespace ops {

int Gradient::input_count() const {
  require(forward && heads < std::ssize(forward->outputs()), "it needs a graph with ys and xs");
  return heads + static_cast<int>(forward->inputs().size());
}

int Gradient::output_count() const {
  input_count();
  return static_cast<int>(forward->outputs().size()) - heads;
}

/// A gradient has the type of its value, whichever of the two is known first.
void Gradient::infer(Inference& types) const {
  Graph graph = *detail::specialise(forward, types);
  const auto end = [&](int i) { return graph.outputs()[i].entry; };
  for (int i = 0; i < heads; ++i) graph.refine(end(i), types.input_type(i));
  for (int i = 0; i < output_count(); ++i) graph.refine(end(heads + i), types.output_type(i));
  detail::infer_graph(graph);
  for (int i = 0; i < heads; ++i) types.refine_input_type(i, graph.type(end(i)));
  for (int i = 0; i < output_count(); ++i) types.refine_output_type(i, graph.type(end(heads + i)));
  for (int i = heads; const NodeId id : graph.inputs())
    types.refine_input_type(i++, graph.type({id}));
}

std::vector<AnyValue> Gradient::compose(const std::vector<AnyValue>& arguments) const {
  Graph& graph = arguments[0].graph();
  std::vector<AnyValue> ys = detail::inline_graph(
      graph, detail::settled_for(forward, detail::types_of(arguments), graph), arguments);
  const std::vector<AnyValue> xs(ys.begin() + heads, ys.end());
  ys.resize(heads);

  GradientOptions options;
  for (int i = 0; i < heads; ++i) {
    // This copy of the forward graph has its own symbols for the sizes that inference cannot tell.
    graph.refine(arguments[i].entry(), {ys[i].dtype(), ys[i].shape()});
    options.heads.push_back(detail::reshape(arguments[i], ys[i].shape()));
  }
  std::vector<AnyValue> found = detail::walk_back(graph, ys, xs, options);
  for (std::size_t i = 0; i < xs.size(); ++i) {
    found[i] = found[i] ? detail::expand_to(found[i], xs[i].shape())
                        : detail::full(graph, xs[i].type(), 0);
  }
  return found;
}

}  // namespace ops
}  // namespace tenon
