#include "runtime/chains.hpp"

#include <tenon/graph/rebuild.hpp>

#include "core/size_table.hpp"
#include "graph/replay.hpp"
#include "op/lowering.hpp"
#include "ops/control/control.hpp"
#include "pass/fused_builder.hpp"
#include "pass/nested.hpp"
#include "plan/probe.hpp"

namespace tenon::detail {
namespace {

/// The node's only call, if that writes its output and the node could run later than it does.
std::optional<Call> sole_call(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  const auto is_variable = [&](Entry in) { return in && graph[in.node].op.is<Variable>(); };
  if (graph.is_pinned(id) || std::ranges::any_of(node.inputs, is_variable)) return std::nullopt;
  const RecycledVector<Call> calls = probe_calls(graph, id);
  return calls.size() == 1 ? std::optional(calls[0]) : std::nullopt;
}

/// Whether a call slides its window over that input of its node.
bool slides_over(const Call& call, int input) {
  const auto test = [&](const auto& held) {
    if constexpr (requires { held.window; }) return held.x.address.buffer == 1 + input;
    return false;
  };
  return std::visit(test, call);
}

/// For each node, the one after it in its chain, or -1.
std::vector<NodeId> successors(const Graph& graph, const CpuShortcuts& shortcuts) {
  // Lowering a node just to look at it is only worth it for a large one.
  constexpr std::int64_t least_bytes = 256 << 10;
  const std::vector<int> uses = use_counts(graph);
  std::vector<NodeId> next(graph.size(), -1);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const std::vector<TensorType>& outputs = graph[id].outputs;
    if (outputs.size() != 1 || !outputs[0].dtype) continue;
    const std::optional<Ints> shape = example_of(outputs[0].shape);
    if (!shape || TensorType{outputs[0].dtype, *shape}.byte_size() < least_bytes) continue;
    const std::vector<Graph::Reader> readers = graph.readers({id});
    if (readers.size() != 1 || uses[graph.entry_index({id})] != 1) continue;
    const std::optional<Call> first = sole_call(graph, id);
    const std::optional<Call> second = first ? sole_call(graph, readers[0].node) : std::nullopt;
    if (second && slides_over(*second, readers[0].input) && shortcuts.chains(*first, *second)) {
      next[id] = readers[0].node;
    }
  }
  return next;
}

}  // namespace

Graph join_chains(Graph graph, const CpuShortcuts& shortcuts) {
  graph = transform_subgraphs(
      std::move(graph), [&](Graph inner) { return join_chains(std::move(inner), shortcuts); });
  const std::vector<NodeId> next = successors(graph, shortcuts);
  if (std::ranges::count(next, -1) == graph.size()) return graph;

  // By the node that each waits for.
  std::map<NodeId, FusedBuilder> unfinished;
  return rebuild(graph, [&](Graph& target, NodeId id, const std::vector<AnyValue>& inputs) {
    if (next[id] < 0 && !unfinished.contains(id)) {
      return target.values(target.copy_node(graph[id], inputs));
    }
    auto chain = unfinished.extract(unfinished.try_emplace(id, graph.registry()).first);
    chain.mapped().add(graph, id, inputs);
    if (next[id] < 0) return target.values(chain.mapped().finish(target, graph, id, id));
    chain.key() = next[id];
    unfinished.insert(std::move(chain));
    return std::vector<AnyValue>();
  });
}

std::optional<Shortcut> chain_for(const Op& op, const Lowering& node,
                                  const CpuShortcuts& shortcuts) {
  const auto* fused = op.as<ops::Fused>();
  if (fused == nullptr || !is_chain(*fused->body)) return std::nullopt;
  const Graph& body = *fused->body;
  const RecycledVector<TensorType> types = part_types(body, node);
  RecycledVector<Operand> values(body.size());
  for (int i = 0; i < node.input_count(); ++i) values[body.inputs()[i]] = node.input(i);
  ChainCall chain;
  Scratch unused(0);
  for (NodeId id = 0; id < body.size(); ++id) {
    if (body[id].is_leaf()) continue;
    RecycledVector<std::optional<Operand>> inputs;
    for (const Entry input : body[id].inputs) {
      inputs.push_back(input ? std::optional(values[input.node]) : std::nullopt);
    }
    values[id] = reshaped(node.output(0), types[id].shape.sizes());
    // An address that nothing else has.
    if (id != body.outputs()[0].entry.node) values[id].address.offset = -1 - id;
    const std::size_t count = chain.links.size();
    Lowering({}, {}, unused, chain.links, node.limits(), node.open())
        .lower(body[id].op, inputs, {values[id]});
    if (chain.links.size() != count + 1 || unused.end() > 0) return std::nullopt;
    if (count > 0 && !shortcuts.chains(chain.links[count - 1], chain.links[count]))
      return std::nullopt;
  }
  return chain;
}

}  // namespace tenon::detail
