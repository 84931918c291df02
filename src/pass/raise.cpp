/// Raising. Exporters spell out what their format has no operator for, and this puts the built-in
/// operator back, so that a back end can run it as one kernel:
///
///     %squares = Pow(%x, 2)
///     %mean = ReduceMean(%squares, axes=[-1])
///     %root = Sqrt(Add(%mean, 1e-5))              =>    %y = LayerNorm(%x, %w, centre=false)
///     %y = Mul(Div(%x, %root), %w)
///
/// Only f32 is raised, which includes half types once they are widened.

#include <set>

#include <tenon/pass/passes.hpp>

#include "graph/subgraphs.hpp"
#include "ops/reductions/raising.hpp"

namespace tenon {
namespace {

void add_raising_rules(const Graph& graph, std::set<const detail::OpRecord*>& seen,
                       std::vector<Rule>& rules) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Op& op = graph[id].op;
    if (op.record().raising_rules != nullptr && seen.insert(&op.record()).second) {
      std::ranges::move(op.record().raising_rules(), std::back_inserter(rules));
    }
    for (const auto& [name, nested] : detail::subgraphs(op))
      add_raising_rules(*nested, seen, rules);
  }
}

}  // namespace

Graph passes::RaiseOperators::operator()(Graph graph) const {
  std::vector<Rule> rules = detail::raising::common_rules();
  std::set<const detail::OpRecord*> seen;
  add_raising_rules(graph, seen, rules);
  return Rewrite{std::move(rules)}(std::move(graph));
}

}  // namespace tenon
