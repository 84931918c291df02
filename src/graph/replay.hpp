#pragma once

/// The traversal that passes share. A pass never edits a graph: it visits the nodes of a *source*
/// in order, and adds to a *target* whatever should stand for each. `rebuild` is the public form.

#include <unordered_map>

#include <tenon/graph/graph.hpp>

namespace tenon::detail {

/// Whether `test(id)` holds for some node. Copying a graph is most of the cost of a pass, so a pass
/// first asks whether it has anything to do.
template <class Test>
bool any_node(const Graph& graph, const Test& test) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (test(id)) return true;
  }
  return false;
}

/// For each `entry_index`, how many inputs of nodes and outputs of the graph read that tensor.
std::vector<int> use_counts(const Graph& graph);

/// Takes the elements out of a Constant node, which keeps its type. A pass that owns its source
/// does this, so that each weight is freed as soon as the pass has made another of it.
Tensor take_constant(Graph& spent, NodeId id);

/// An empty graph with the registry and attributes of `source`. Until `finish_like`, adding a node
/// to it inserts no Reorder, since the source's layouts are settled already.
Graph blank_like(const Graph& source);
/// Gives `target` these outputs, under `source`'s names.
void finish_like(Graph& target, const Graph& source, const std::vector<AnyValue>& outputs);

/// Adds a copy of `model` that reads other inputs. Unlike `Graph::copy_node`, it infers the types
/// again, from those inputs and from `outputs`.
NodeId add_like(Graph& target, const Node& model, const std::vector<AnyValue>& inputs,
                const std::vector<TensorType>& outputs);

/// Copies the nodes of `parts` into `target`, with names in the current scope, and returns the
/// values of its outputs. Its inputs are the last ones of `arguments`.
std::vector<AnyValue> inline_graph(Graph& target, const Graph& parts,
                                   const std::vector<AnyValue>& arguments);

/// Carries control edges over to a graph in which one node may have become several, or none.
class ControlCarrier {
 public:
  ControlCarrier(const Graph& source, Graph& target) : source_(source), target_(target) {}

  /// Call this once source node `id` has become the target's nodes from `first` to the last.
  void translated(NodeId id, NodeId first);

 private:
  const Graph& source_;
  Graph& target_;
  /// For each source node with effects or control edges, the target nodes to wait for in its place.
  std::unordered_map<NodeId, std::vector<NodeId>> stand_ins_;
};

/// Calls `translate(id, inputs)` for each node of `source` but its inputs, and returns the results
/// for the graph's outputs.
///
/// `V` is what the pass knows of a tensor: a value of `target`, or more, such as a constant that
/// has no node yet. Each `V` is destroyed after its last use, so large temporaries are freed early.
template <class V, class Translate>
std::vector<V> replay(const Graph& source, Graph& target, const std::vector<V>& inputs,
                      const Translate& translate) {
  std::vector<V> values(source.entry_count());
  std::vector<int> uses = use_counts(source);
  const auto take = [&](Entry entry) {
    if (!entry) return V{};
    const int index = source.entry_index(entry);
    return --uses[index] == 0 ? std::move(values[index]) : values[index];
  };
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    values[source.entry_index({source.inputs()[i]})] = inputs[i];
  }

  ControlCarrier control(source, target);
  for (const NodeId id : source.order()) {
    if (source[id].op.is<Input>()) continue;
    std::vector<V> arguments;
    arguments.reserve(source[id].inputs.size());
    for (const Entry input : source[id].inputs) arguments.push_back(take(input));
    const NodeId first = target.size();
    std::vector<V> results = translate(id, arguments);
    require(results.empty() || results.size() == source[id].outputs.size(), source[id], " has ",
            source[id].outputs.size(), " outputs, but its translation has ", results.size());
    std::move(results.begin(), results.end(), values.begin() + source.entry_index({id}));
    control.translated(id, first);
  }

  std::vector<V> outputs;
  outputs.reserve(source.outputs().size());
  for (const Graph::Output& output : source.outputs()) outputs.push_back(take(output.entry));
  return outputs;
}

/// `replay` for a whole graph, with its inputs and outputs. `wrap` makes a `V` of each input of
/// `target`, and `unwrap` makes a value of the `V` for each output.
template <class V, class Wrap, class Translate, class Unwrap>
void rebuild_into(Graph& target, const Graph& source, const Wrap& wrap, const Translate& translate,
                  const Unwrap& unwrap) {
  std::vector<V> inputs;
  for (const NodeId id : source.inputs()) {
    inputs.push_back(wrap(target.value({target.copy_node(source[id], {})})));
  }
  std::vector<AnyValue> outputs;
  for (const V& output : replay(source, target, inputs, translate))
    outputs.push_back(unwrap(output));
  finish_like(target, source, outputs);
}

}  // namespace tenon::detail
