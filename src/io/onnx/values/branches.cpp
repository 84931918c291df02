/// An If on values of any kind. Each result is brought into the same form in both branches, whose
/// leaves the node then gives.
///
/// Runs with which both branches start a sequence, and which they took from outside, go around the
/// node. So `if (c) list.append(x)` does not read the list, and a loop over it only appends.

#include <tenon/io/onnx.hpp>

#include "graph/replay.hpp"
#include "io/onnx/values/conversions.hpp"

namespace tenon::detail::onnx {
namespace {

class BranchImport {
 public:
  explicit BranchImport(NodeImport& node)
      : node_(node),
        captured_(node.captured()),
        then_(node.graph().registry()),
        else_(node.graph().registry()) {}

  NodeImport::Values run() {
    NodeImport::Values inputs{node_.input(0)};
    node_.ignore("else_branch");
    Trees results = node_.import_into(then_, node_.nested("then_branch"), {});
    Trees others = node_.import_into(else_, node_.nested("else_branch"), {});
    require(results.size() == others.size(), "its branches have ", results.size(), " and ",
            others.size(), " outputs");
    std::vector<AnyValue*> given;
    for (std::size_t i = 0; i < results.size(); ++i) {
      unify(results[i], others[i]);
      for_each_leaf(results[i], [&](AnyValue& leaf) {
        if (&leaf.graph() == &then_) then_.output("", *given.emplace_back(&leaf));
      });
      for_each_leaf(others[i], [&](const AnyValue& leaf) { else_.output("", leaf); });
    }

    // What a bypass has left unread is not passed, or a loop around the node would seem to read it.
    std::set<NodeId> dropped_then;
    std::set<NodeId> dropped_else;
    const std::vector<int> then_uses = use_counts(then_);
    const std::vector<int> else_uses = use_counts(else_);
    for (std::size_t i = 0; i < captured_.size(); ++i) {
      const NodeId first = then_.inputs()[i];
      const NodeId second = else_.inputs()[i];
      if (has_bypass_ &&
          then_uses[then_.entry_index({first})] + else_uses[else_.entry_index({second})] == 0) {
        dropped_then.insert(first);
        dropped_else.insert(second);
      } else {
        inputs.push_back(captured_[i]);
      }
    }
    const ops::If op{without_inputs(std::move(then_), dropped_then),
                     without_inputs(std::move(else_), dropped_else)};
    const NodeImport::Values outputs = node_.emit(op, inputs);
    for (std::size_t i = 0; i < given.size(); ++i) *given[i] = outputs[i];
    return node_.give(results);
  }

 private:
  /// Afterwards `a` describes the result, and has the leaves of `b` and those from outside.
  void unify(ValueTree& a, ValueTree& b) {
    if (a.kind == TreeKind::optional || b.kind == TreeKind::optional) {
      a = as_optional(then_, a);
      b = as_optional(else_, b);
      return unify(a.parts[1], b.parts[1]);
    }
    require_same_type(type_of(a), type_of(b));
    if (a.kind == TreeKind::sequence) unify_sequences(a, b);
  }

  void unify_sequences(ValueTree& a, ValueTree& b) {
    Trees shared;
    while (shared.size() < std::min(a.parts.size(), b.parts.size())) {
      const ValueTree run = outside(a.parts[shared.size()]);
      if (!run || !is_same_run(run, outside(b.parts[shared.size()]))) break;
      shared.push_back(run);
      has_bypass_ = true;
    }
    a.parts.erase(a.parts.begin(), a.parts.begin() + std::ssize(shared));
    b.parts.erase(b.parts.begin(), b.parts.begin() + std::ssize(shared));
    const auto are_arrays = [](const ValueTree& x, const ValueTree& y) {
      return is_array(x) && is_array(y);
    };
    if (!std::ranges::equal(a.parts, b.parts, are_arrays)) {
      a.parts = {packed_run(then_, a)};
      b.parts = {packed_run(else_, b)};
      a.parts[0].shape = Shape::unknown();
    }
    a.parts.insert(a.parts.begin(), shared.begin(), shared.end());
  }

  /// A branch's run as the graph around it has it. It is empty if the branch computed it.
  ValueTree outside(ValueTree run) const {
    bool is_captured = true;
    for_each_leaf(run, [&](AnyValue& leaf) {
      const std::vector<NodeId>& inputs = leaf.graph().inputs();
      const auto found = std::ranges::find(inputs, leaf.entry().node);
      is_captured = is_captured && found != inputs.end();
      if (is_captured) leaf = captured_[found - inputs.begin()];
    });
    return is_captured ? run : ValueTree();
  }

  NodeImport& node_;
  NodeImport::Values captured_;
  Graph then_;
  Graph else_;
  bool has_bypass_ = false;
};

}  // namespace

bool is_same_run(const ValueTree& a, const ValueTree& b) {
  return a.kind == b.kind && a.axis == b.axis && a.tensor.entry() == b.tensor.entry() &&
         std::ranges::equal(a.parts, b.parts, is_same_run);
}

Subgraph without_inputs(Graph graph, const std::set<NodeId>& dropped) {
  if (dropped.empty()) return std::make_shared<const Graph>(std::move(graph));
  Graph kept = blank_like(graph);
  std::vector<AnyValue> inputs;
  for (const NodeId id : graph.inputs())
    inputs.push_back(dropped.contains(id) ? AnyValue()
                                          : kept.value({kept.copy_node(graph[id], {})}));
  finish_like(kept, graph, inline_graph(kept, graph, inputs));
  return std::make_shared<const Graph>(std::move(kept));
}

NodeImport::Values branch_on_trees(NodeImport& node) { return BranchImport(node).run(); }

}  // namespace tenon::detail::onnx
