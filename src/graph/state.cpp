#include "graph/state.hpp"

#include "core/limits.hpp"
#include "core/names.hpp"
#include "graph/open_sizes.hpp"

namespace tenon::detail {
namespace {

/// Orders `id` after the accesses to a variable that it must not overtake, and returns the version
/// of the variable that it sees or makes.
int access_variable(Topology& topology, Accesses& latest, NodeId id, bool writes) {
  const auto wait_for = [&](NodeId earlier) {
    if (earlier >= 0 && earlier != id) boost::add_edge(earlier, id, {Edge::Kind::hazard}, topology);
  };
  // A write needs no edge from the last write if it waits for reads that waited for that one.
  if (!writes || latest.readers_since.empty() || latest.readers_since.front() == id)
    wait_for(latest.last_writer);
  if (!writes) {
    latest.readers_since.push_back(id);
    return latest.version;
  }
  for (const NodeId reader : latest.readers_since) wait_for(reader);
  latest = {latest.version + 1, id, {}};
  return latest.version;
}

}  // namespace

std::string GraphState::unique_name(std::string_view op, std::string_view name) {
  for (; names_seen < nodes.size(); ++names_seen) suffixes.try_emplace(nodes[names_seen].name);
  std::string stem = *prefix + (name.empty() ? snake_case(op) : std::string(name));
  const auto taken = suffixes.find(stem);
  if (taken == suffixes.end()) return stem;
  for (int& suffix = taken->second;; ++suffix) {
    std::string numbered = concat(stem, "_", suffix + 1);
    if (!suffixes.contains(numbered)) return numbered;
  }
}

NodeId GraphState::append(Node node) {
  within([&] { return to_string(node); },
         [&] {
           const std::int64_t values = first_entry.back() + std::ssize(node.outputs);
           check_limit(registry.limits(), &Limits::nodes,
                       std::max<std::int64_t>(nodes.size() + 1, values));
           for (const TensorType& type : node.outputs) check_extent(registry.limits(), type.shape);
         });
  const auto id = static_cast<NodeId>(boost::add_vertex(topology));
  const bool is_leaf = node.is_leaf();
  const bool has_effects = !is_leaf && node.has_effects();
  node.is_constant =
      node.op.is<Constant>() || (!is_leaf && !has_effects && !has_open_attribute(node.op));
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    Entry& input = node.inputs[i];
    if (!input) continue;
    boost::add_edge(input.node, id, {Edge::Kind::data, input.index, i}, topology);
    node.is_constant = node.is_constant && nodes[input.node].is_constant;
    if (nodes[input.node].op.is<Variable>()) {
      const bool writes = node.access(i) == Port::Access::mutated;
      input.version = access_variable(topology, accesses[input.node], id, writes);
    }
  }
  if (node.op.is<Input>()) inputs.push_back(id);
  if (node.op.is<Variable>()) variables.push_back(id);
  if (node.op.is<Input>() || node.op.is<Variable>()) named_leaves.emplace(node.name, id);
  first_entry.push_back(first_entry.back() + static_cast<int>(node.outputs.size()));
  is_pinned.push_back(has_effects);
  nodes.push_back(std::move(node));
  analyses.clear();
  return id;
}

}  // namespace tenon::detail
