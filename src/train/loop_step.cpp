#include "train/loop_step.hpp"

#include <tenon/ops/movement.hpp>
#include <tenon/pass/passes.hpp>

#include "graph/open_sizes.hpp"
#include "graph/replay.hpp"
#include "ops/control/control.hpp"
#include "ops/elementwise/formula.hpp"
#include "train/reverse_mode.hpp"

namespace tenon::detail {
namespace {

/// The carried values that depend on a wanted argument, and that a result with a gradient depends
/// on, after any number of iterations. The others may pass through operators that have no gradient.
std::vector<int> flowing_values(Graph body, int carried, const Backward& node) {
  const int arguments = node.input_count() - loop_controls;
  std::vector<std::pair<int, int>> paths;
  for (int to = 0; to < node.output_count(); ++to) {
    const AnyValue result = body.value(body.outputs()[body_controls + to].entry);
    if (!is_differentiable(result.type())) continue;
    const std::vector<bool> is_reached = reached_by_gradient(body, {result}, false);
    for (int from = 0; from < arguments; ++from) {
      if (is_reached[body.inputs()[body_controls + from]]) paths.emplace_back(from, to);
    }
  }
  std::vector<bool> varies(arguments);
  std::vector<bool> matters(node.output_count());
  for (int i = 0; i < arguments; ++i) varies[i] = node.wants(loop_controls + i);
  for (int i = 0; i < node.output_count(); ++i) matters[i] = node.has_gradient(i);
  for (int round = 0; round < carried; ++round) {
    for (const auto& [from, to] : paths) {
      if (to < carried && varies[from]) varies[to] = true;
      if (from < carried && matters[to]) matters[from] = true;
    }
  }
  std::vector<int> flowing;
  for (int i = 0; i < carried; ++i) {
    if (varies[i] && matters[i]) flowing.push_back(i);
  }
  return flowing;
}

std::optional<Lookup> as_lookup(const Graph& body, NodeId id, int carried, const Backward& node,
                                const Size& trips) {
  const auto* gather = body[id].op.as<ops::Gather>();
  if (gather == nullptr) return std::nullopt;
  const Entry table = body[id].inputs[0];
  const Entry index = body[id].inputs[1];
  const auto input = std::ranges::find(body.inputs(), table.node) - body.inputs().begin();
  const int argument = static_cast<int>(input) - body_controls;
  // Indices whose number depends on data could not be stacked.
  if (argument < carried || !node.wants(loop_controls + argument) ||
      !example_of(body.type(index).shape)) {
    return std::nullopt;
  }
  const Shape& shape = body.type(table).shape;
  Lookup lookup{argument, shape.axis(gather->axis), Lookup::Order::any};
  if (!same_size(shape[lookup.axis].extent(), trips)) return lookup;
  if (index.node == body.inputs()[0]) lookup.order = Lookup::Order::forwards;
  if (is_from_end(body, index)) lookup.order = Lookup::Order::backwards;
  return lookup;
}

/// A gradient from outside the body has other symbols for the sizes that the body reads from data.
AnyValue in_sizes_of(const AnyValue& gradient, const AnyValue& result) {
  Shape shape = result.shape();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (gradient.shape()[axis].is(1)) shape[axis] = 1;
  }
  return same_sizes(gradient.shape(), shape) ? gradient : add_view(gradient, shape);
}

}  // namespace

BackwardStep backward_step(const Graph& body, int carried, const Backward& node,
                           const std::vector<std::optional<TensorType>>& slices, const Size& trips,
                           bool saves_memory) {
  BackwardStep step{flowing_values(body, carried, node)};
  Graph graph = blank_like(body);
  set_size_table(graph, size_table_of(node.graph()));
  std::vector<AnyValue> inputs;
  for (const NodeId id : body.inputs())
    inputs.push_back(graph.value({graph.copy_node(body[id], {})}));

  std::vector<Lookup> lookups;
  std::vector<AnyValue> looked_up;
  const std::vector<AnyValue> results =
      replay(body, graph, inputs, [&](NodeId id, std::vector<AnyValue> operands) {
        const std::optional<Lookup> lookup = as_lookup(body, id, carried, node, trips);
        std::vector<AnyValue> values = graph.values(graph.copy_node(body[id], operands));
        if (lookup) {
          lookups.push_back(*lookup);
          looked_up.push_back(values[0]);
        }
        return values;
      });

  std::vector<AnyValue> ys;
  std::vector<AnyValue> xs;
  GradientOptions options;
  const auto add_head = [&](int result, const TensorType& type) {
    ys.push_back(results[body_controls + result]);
    const AnyValue head = graph.input(graph.unique_name(Input{}, "gradient"), type);
    options.heads.push_back(in_sizes_of(head, ys.back()));
  };
  for (const int i : step.flowing) {
    xs.push_back(inputs[body_controls + i]);
    const Shape& shape = results[body_controls + i].shape();
    const bool is_kept = same_sizes(shape, node.input(loop_controls + i).shape());
    add_head(i, {xs.back().dtype(), is_kept ? shape : Shape::of_rank(shape.rank())});
  }
  for (int i = carried; i < node.output_count(); ++i) {
    const std::optional<TensorType>& slice = slices[i];
    if (!slice) continue;
    step.stacked.push_back(i);
    add_head(i, *slice);
  }
  std::vector<int> wanted;
  for (int i = carried; loop_controls + i < node.input_count(); ++i) {
    if (!node.wants(loop_controls + i)) continue;
    wanted.push_back(i);
    xs.push_back(inputs[body_controls + i]);
  }
  xs.insert(xs.end(), looked_up.begin(), looked_up.end());
  const std::vector<AnyValue> found =
      walk_back(graph, ys, xs, options, {.stops = looked_up, .saves_memory = saves_memory});

  std::size_t next = 0;
  const auto output_next = [&](bool is_required) {
    const AnyValue& x = xs[next];
    const AnyValue& gradient = found[next++];
    if (!gradient && !is_required) return false;
    graph.output("", gradient ? expand_to(gradient, x.shape()) : full(graph, x.type(), 0));
    return true;
  };
  while (next < step.flowing.size()) output_next(true);
  for (const int i : wanted) {
    if (output_next(false)) step.summed.push_back(i);
  }
  for (std::size_t i = 0; i < lookups.size(); ++i) {
    if (!output_next(false)) continue;
    step.lookups.push_back(lookups[i]);
    if (lookups[i].order != Lookup::Order::any) continue;
    graph.output("", graph.value(looked_up[i].node().inputs[1]));
  }
  step.graph = prune(std::move(graph));
  return step;
}

}  // namespace tenon::detail
