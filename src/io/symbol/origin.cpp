#include "io/symbol/origin.hpp"

#include "op/attributes.hpp"

namespace tenon::detail {
namespace {

/// Calls `visit(op, saved_node)` for each node, in subgraphs too.
template <class Visit>
void for_each_saved(const Graph& graph, SymbolGraph& saved, const Visit& visit) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Op& op = graph[id].op;
    visit(op, saved.nodes[id]);
    for (SymbolGraph& nested : saved.nodes[id].subgraphs) {
      for_each_saved(*std::get<Subgraph>(op.attribute(nested.attribute)), nested, visit);
    }
  }
}

}  // namespace

void record_origins(const Graph& graph, SymbolGraph& saved) {
  std::set<std::string_view> taken;
  const auto note_names = [&](const Op& op) {
    if (op.record().is_builtin) return;
    taken.insert(op.name());
    taken.insert(op.sig().aliases.begin(), op.sig().aliases.end());
  };
  for (const Op& op : graph.registry().all()) note_names(op);
  for_each_saved(graph, saved, [&](const Op& op, SymbolNode& /*node*/) { note_names(op); });
  for_each_saved(graph, saved, [&](const Op& op, SymbolNode& node) {
    if (taken.contains(node.op)) node.origin = op.record().is_builtin ? "builtin" : "user";
  });
}

std::optional<Op> find_operator(const SymbolNode& node, const Registry& registry) {
  if (node.origin.empty()) return registry.find(node.op);
  require(node.origin == "builtin" || node.origin == "user", node,
          ": an origin is builtin or user, not ", in_quotes(node.origin));
  return registry.find(node.op, node.origin == "builtin");
}

std::string missing_operator(const SymbolNode& node, const Registry& registry) {
  if (!registry.find(node.op)) return node.op;
  return node.op + (node.origin == "user" ? " (a user's own)" : " (the built-in)");
}

}  // namespace tenon::detail
