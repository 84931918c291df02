#include "train/attention_rule.hpp"

#include <tenon/ops/linear.hpp>
#include <tenon/pass/passes.hpp>

#include "graph/replay.hpp"
#include "ops/reductions/raising.hpp"
#include "ops/sequences/flex_attention.hpp"

namespace tenon::detail {

bool has_gradient_rule(const Op& op) {
  return op.record().gradient != nullptr || op.is<ops::Attention>();
}

Op differentiated_form(const Op& op, const Backward& node) {
  const auto* attention = op.as<ops::Attention>();
  // No kernel takes f64, whose parts are better shared with the forward pass than computed again.
  const bool recomputes = attention != nullptr && !node.has_gradient(3) &&
                          compute_type(node.input().dtype()) == DType::f32;
  return recomputes ? Op(AttentionByFormulas{*attention}) : op;
}

Graph with_attention_raised(Graph graph) {
  const auto count = [](const Graph& of) {
    int found = 0;
    for (NodeId id = 0; id < of.size(); ++id) found += of[id].op.is<ops::Attention>() ? 1 : 0;
    return found;
  };
  if (!any_node(graph, [&](NodeId id) { return graph[id].op.is<ops::MatMul>(); })) return graph;
  std::vector<Rule> rules = raising::softmax_rules();
  std::ranges::move(ops::MatMul::raising_rules(), std::back_inserter(rules));
  Graph raised = passes::Rewrite{std::move(rules)}(graph);
  return count(raised) > count(graph) ? std::move(raised) : std::move(graph);
}

}  // namespace tenon::detail
