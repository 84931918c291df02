#include "runtime/decoding/cache.hpp"

#include <map>

#include <tenon/graph/rebuild.hpp>
#include <tenon/ops/attention.hpp>
#include <tenon/ops/movement.hpp>
#include <tenon/ops/shaping.hpp>
#include <tenon/pass/passes.hpp>

#include "graph/replay.hpp"
#include "op/attributes.hpp"
#include "op/lowering.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/movement/open_sizes.hpp"
#include "runtime/decoding/steps.hpp"

namespace tenon::detail {
namespace {

using Values = std::vector<AnyValue>;

/// What a value is a plain copy of. Exporters leave such nodes around a cache.
Entry copied_from(const Graph& graph, Entry entry) {
  for (;;) {
    const Node& node = graph[entry.node];
    const bool is_copy =
        node.op.is<ops::Identity>() || (node.op.is<ops::Concat>() && node.inputs.size() == 1);
    if (!is_copy) return entry;
    entry = node.inputs[0];
  }
}

/// For each input that is a cache, the position of the output that continues it.
std::map<NodeId, std::size_t> find_caches(const Graph& graph) {
  constexpr std::pair<std::string_view, std::string_view> spellings[] = {
      {"past_key_values", "present"}, {"past", "present"}};
  std::map<std::string_view, std::size_t> outputs;
  for (const Graph::Output& output : graph.outputs())
    outputs.emplace(output.name, &output - graph.outputs().data());
  std::map<NodeId, std::size_t> caches;
  for (const NodeId id : graph.inputs()) {
    for (const auto& [past, present] : spellings) {
      if (!graph[id].name.starts_with(past)) continue;
      const auto found = outputs.find(concat(present, graph[id].name.substr(past.size())));
      // One that comes back as it went in, as an encoder's keys may, does not grow.
      if (found != outputs.end() &&
          copied_from(graph, graph.outputs()[found->second].entry).node != id) {
        caches.emplace(id, found->second);
      }
    }
  }
  require(!caches.empty(),
          "the model has no cache: no input such as \"past_key_values.0.key\" with an "
          "output such as \"present.0.key\"");
  return caches;
}

/// The type of the variable, and its axis of steps. That is the last open one, and any other is the
/// batch.
std::pair<TensorType, int> cache_type(const Node& input, std::int64_t capacity) {
  TensorType type = input.outputs[0];
  Ints open;
  for (int axis = 0; const Dim& dim : type.shape) {
    if (!dim.known()) open.push_back(axis);
    ++axis;
  }
  require(type.dtype && !open.empty() && open.size() <= 2, input, " is ", type,
          ", but a cache must leave only its steps and its batch open");
  require(open.back() > 0 || type.shape.rank() == 1, input, " is ", type,
          ", but a cache must have an open axis of steps after its first");
  for (const std::int64_t axis : open) type.shape[axis] = axis == open.back() ? capacity : 1;
  return {type, static_cast<int>(open.back())};
}

/// GroupQueryAttention pads its past, and then writes into the padding at positions that are data.
/// For one sequence whose past is exactly full, that is a concatenation. Returns no values for a
/// form that is not.
Values as_plain_attention(const ops::GroupQueryAttention& op, Values inputs) {
  enum Port : std::uint8_t {
    query,
    key,
    value,
    past_keys,
    past_values,
    lengths,
    bias,
    cosines,
    sines,
    positions
  };
  if (!op.sinks.empty()) return {};
  inputs.resize(positions + 1);
  Graph& g = inputs[query].graph();
  for (const Port past : {past_keys, past_values}) {
    const Node& padded = inputs[past].node();
    if (padded.op.record().tag != &type_tag<ops::Pad> ||
        !g[padded.inputs[0].node].op.is<ReadSteps>())
      return {};
    inputs[past] = g.value(padded.inputs[0]);
  }
  if (op.window == 0 || (inputs[key].shape().has_rank() && inputs[key].shape()[2].is(0))) return {};
  if (inputs[cosines]) {
    if (!inputs[positions]) inputs[positions] = g.add(ops::ShapeOf{2, 3}, inputs[past_keys]);
    const DType dtype = inputs[query].dtype();
    for (const Port each : {query, key}) {
      inputs[each] =
          g.add(ops::RotaryEmbedding{.interleaved = op.interleaved}, inputs[each],
                cast(inputs[cosines], dtype), cast(inputs[sines], dtype), inputs[positions]);
    }
  }
  const ops::Attention attention{.scale = op.scale,
                                 .behind = op.window > 0 ? op.window - 1 : -1,
                                 .ahead = op.causal ? 0 : -1,
                                 .cap = op.cap};
  Values results =
      g.values(g.add_node(attention, {inputs[query], inputs[key], inputs[value], inputs[bias],
                                      inputs[past_keys], inputs[past_values]}));
  results.pop_back();
  return results;
}

/// If a node writes all of `Concat(ReadSteps(cache), new)` back to that cache, this is the Concat.
std::optional<NodeId> appended_by(const Graph& graph, const Node& write) {
  const auto* op = write.op.as<WriteSteps>();
  if (op == nullptr || op->appends || graph.version(write.inputs[0].node) != 1) return std::nullopt;
  const NodeId id = copied_from(graph, write.inputs[1]).node;
  const auto* concat = graph[id].op.as<ops::Concat>();
  if (concat == nullptr || graph[id].inputs.size() != 2 ||
      graph.type({id}).shape.axis(concat->axis) != op->axis) {
    return std::nullopt;
  }
  const Node& past = graph[copied_from(graph, graph[id].inputs[0]).node];
  const bool is_own = past.op.is<ReadSteps>() && past.inputs.size() == 2 &&
                      past.inputs[0].node == write.inputs[0].node;
  return is_own ? std::optional(id) : std::nullopt;
}

/// Attention on the caches themselves, if it reads just the steps that they hold.
AnyValue attend_in_place(const Node& node, Values inputs) {
  enum Port : std::uint8_t { query, keys, values, mask, past_keys, past_values, lengths };
  inputs.resize(std::max<std::size_t>(inputs.size(), lengths + 1));
  if (inputs[past_keys] || inputs[lengths]) return {};
  Graph& g = inputs[query].graph();
  Size total;
  for (const Port each : {keys, values}) {
    const Node& read = inputs[each].node();
    const auto* op = read.op.as<ReadSteps>();
    const Shape& shape = inputs[each].shape();
    if (op == nullptr || op->axis != 2 || shape.rank() != 4 || !shape[2].has_extent() ||
        !shape[0].is(1) || read.inputs[0].version != g.version(read.inputs[0].node)) {
      return {};
    }
    total = shape[2].extent();
    inputs[each] = g.value(read.inputs[0]);
  }
  inputs[lengths] = sizes_value(g, {total}, {1});
  return g.value({add_like(g, node, inputs, {node.outputs[0]})});
}

}  // namespace

Graph with_cache_variables(const Graph& decoder, std::int64_t capacity) {
  const std::map<NodeId, std::size_t> caches = find_caches(decoder);
  Graph target = blank_like(decoder);
  std::map<NodeId, AnyValue> kept;
  for (const NodeId id : decoder.inputs()) {
    if (!caches.contains(id)) kept[id] = target.value({target.copy_node(decoder[id], {})});
  }
  const std::string name(cached_steps_input);
  const AnyValue past = target.input(name, {DType::u8, {0, Dim(name), Dim()}});

  Values inputs;
  // By the position of the output that each is written from.
  std::map<std::size_t, std::pair<AnyValue, int>> variables;
  for (const NodeId id : decoder.inputs()) {
    if (kept.contains(id)) {
      inputs.push_back(kept[id]);
      continue;
    }
    const auto [type, axis] = cache_type(decoder[id], capacity);
    const AnyValue cache = target.variable(decoder[id].name, type);
    variables[caches.at(id)] = {cache, axis};
    inputs.push_back(target.add(ReadSteps{axis}, cache, past));
  }

  const Values outputs = replay(decoder, target, inputs, [&](NodeId id, const Values& given) {
    const auto* grouped = decoder[id].op.as<ops::GroupQueryAttention>();
    const Values plain = grouped != nullptr ? as_plain_attention(*grouped, given) : Values();
    return plain.empty() ? target.values(target.copy_node(decoder[id], given)) : plain;
  });
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const std::string& output = decoder.outputs()[i].name;
    if (const auto found = variables.find(i); found != variables.end()) {
      target.add_node(WriteSteps{found->second.second}, {found->second.first, outputs[i], past},
                      output);
    } else {
      target.output(output, outputs[i]);
    }
  }
  return target;
}

std::optional<std::int64_t> appended_axis(const Op& op) {
  const auto* write = op.as<WriteSteps>();
  return write != nullptr && write->appends ? std::optional(write->axis) : std::nullopt;
}

Graph append_in_place(Graph graph) {
  // Each Concat that is an append, and the write that it makes needless.
  std::map<NodeId, NodeId> writes;
  std::vector<bool> is_needless(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const std::optional<NodeId> concat = appended_by(graph, graph[id]);
    is_needless[id] = concat && writes.emplace(*concat, id).second;
  }
  const std::vector<int> uses = use_counts(graph);
  return prune(rebuild(graph, [&](Graph& target, NodeId id, const Values& inputs) -> Values {
    const Node& node = graph[id];
    if (is_needless[id]) return {};
    if (const auto write = writes.find(id); write != writes.end()) {
      const Node& past = target[copied_from(target, inputs[0].entry()).node];
      const std::int64_t axis = past.op.as<ReadSteps>()->axis;
      const Values operands{target.value(past.inputs[0]), inputs[1], target.value(past.inputs[1])};
      target.add_node(WriteSteps{axis, true}, operands, graph[write->second].name);
      return target.values(
          target.add_node(ReadSteps{axis}, {operands[0], operands[2], operands[1]}, node.name));
    }
    if (node.op.is<ops::Attention>()) {
      const auto others =
          std::span(uses).subspan(graph.entry_index({id}) + 1, node.outputs.size() - 1);
      Values results(node.outputs.size());
      if (std::ranges::max(others) == 0) results[0] = attend_in_place(node, inputs);
      if (results[0]) return results;
    }
    return target.values(target.copy_node(node, inputs));
  }));
}

}  // namespace tenon::detail
