/// On a GPU each kernel is a pass over memory. So reductions that share their rows become one loop
/// program with the formulas before, between and after them:
///
///     %s = Add(%x, %mask)
///     %e = Exp(Sub(%s, ReduceMax(%s)))      =>      %y = LoopProgram(%x, %mask)
///     %y = Div(%e, ReduceSum(%e))
///
/// That covers softmax and the norms, however they are spelled, and their gradients.

#include <tenon/ops/movement.hpp>
#include <tenon/ops/reduction.hpp>
#include <tenon/pass/passes.hpp>

#include "op/body.hpp"
#include "ops/loops/inlining.hpp"
#include "pass/loops/formation.hpp"
#include "pass/nested.hpp"

namespace tenon::detail::loops {
namespace {

/// Only its root is read from outside.
struct RowGroup {
  NodeId root;
  /// The first of its reductions, which the others resemble.
  NodeId reduction = -1;
  int formulas = 0;
};

class RowGrouping {
 public:
  explicit RowGrouping(const Graph& graph)
      : graph_(graph),
        group_of_(graph.size(), -1),
        is_output_(graph.size()),
        follows_reduction_(graph.size()) {
    for (const Graph::Output& output : graph.outputs()) is_output_[output.entry.node] = true;
    for (NodeId id = 0; id < graph.size(); ++id) {
      const auto follows = [&](Entry input) { return follows_reduction_[input.node]; };
      follows_reduction_[id] = can_join(id) && (is_reduction(graph_, id) ||
                                                std::ranges::any_of(graph[id].inputs, follows));
    }
    for (NodeId id = graph.size() - 1; id >= 0; --id) {
      if (can_join(id)) place(id);
    }
  }

  Graph run() const {
    std::vector<bool> is_root(graph_.size());
    std::vector<bool> is_inlined(graph_.size());
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (group_of_[id] < 0) continue;
      const RowGroup& group = groups_[group_of_[id]];
      if (group.reduction < 0 || group.formulas == 0) continue;
      (id == group.root ? is_root : is_inlined)[id] = true;
    }
    if (std::ranges::count(is_root, true) == 0) return graph_;
    return prune(with_programs(graph_, is_root, is_inlined));
  }

 private:
  const Shape& shape(NodeId id) const { return graph_.type({id}).shape; }
  const Shape& input_shape(NodeId id) const { return graph_.type(graph_[id].inputs[0]).shape; }
  bool is_formula(NodeId id) const { return graph_[id].op.record().trace != nullptr; }

  bool can_join(NodeId id) const {
    return is_movable(graph_, id) && is_expression(graph_, id) &&
           !graph_[id].op.is<ops::Transpose>() &&
           (!is_reduction(graph_, id) || has_suitable_rows(id));
  }

  /// The reduce engine is better at a few long columns, and at many reduced axes: it merges those,
  /// whereas a team shares only one.
  bool has_suitable_rows(NodeId id) const {
    constexpr std::int64_t many_columns = 4096;
    const Shape x = without_units(input_shape(id));
    const Shape y = without_units(shape(id));
    constexpr int most_axes = 3;
    bool is_prefix = y.rank() < x.rank() && x.rank() - y.rank() <= most_axes;
    for (int axis = 0; is_prefix && axis < y.rank(); ++axis)
      is_prefix = same_size(x[axis].extent(), y[axis].extent());
    return is_prefix ||
           (x.rank() == y.rank() + 1 && (!y.is_static() || y.element_count() >= many_columns));
  }

  static bool is_alike(const Shape& a, const Shape& b) {
    return same_sizes(without_units(a), without_units(b));
  }

  bool suits(NodeId id, const RowGroup& group) const {
    constexpr int most_formulas = 64;
    if (group.formulas >= most_formulas || graph_[id].device != graph_[group.root].device)
      return false;
    const Shape& root = shape(group.root);
    if (is_reduction(graph_, id)) {
      const NodeId first = group.reduction;
      return first < 0 ? is_alike(root, shape(id)) || is_alike(root, input_shape(id))
                       : is_alike(shape(id), shape(first)) &&
                             is_alike(input_shape(id), input_shape(first));
    }
    // Anything smaller would be computed again for each row, which is worth it only for the
    // like of a conversion.
    const Shape& whole = group.reduction < 0 ? root : input_shape(group.reduction);
    return is_alike(shape(id), whole) || is_alike(shape(id), root) || follows_reduction_[id] ||
           graph_[id].inputs.size() == 1;
  }

  void place(NodeId id) {
    const std::vector<Graph::Reader> readers = graph_.readers({id});
    int index = is_output_[id] || readers.empty() ? -1 : group_of_[readers[0].node];
    const auto is_member = [&](Graph::Reader reader) { return group_of_[reader.node] == index; };
    if (index < 0 || !std::ranges::all_of(readers, is_member) || !suits(id, groups_[index])) {
      index = static_cast<int>(groups_.size());
      groups_.push_back({id});
    }
    group_of_[id] = index;
    RowGroup& group = groups_[index];
    if (is_reduction(graph_, id) && group.reduction < 0) group.reduction = id;
    if (is_formula(id)) ++group.formulas;
  }

  const Graph& graph_;
  std::vector<int> group_of_;
  std::vector<bool> is_output_;
  std::vector<bool> follows_reduction_;
  std::vector<RowGroup> groups_;
};

Graph with_fused_rows(Graph graph) {
  graph = transform_subgraphs(std::move(graph), with_fused_rows);
  return RowGrouping(graph).run();
}

}  // namespace

Graph form_for_gpu(Graph graph) {
  return with_fused_rows(ops::LoopProgram::form(std::move(graph)));
}

}  // namespace tenon::detail::loops
