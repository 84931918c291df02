/// Layout propagation. Convolution and pooling are fastest with channels last, so this pass moves
/// them to that layout, and sinks the transposes through other operators until they cancel:
///
///                              %t = Transpose(%x)      to NHWC
///     %a = Conv(%x, %v)        %a = Conv(%t, %v')
///     %b = Relu(%a)       =>   %b = Relu(%a)
///     %y = Conv(%b, %w)        %c = Conv(%b, %w')
///                              %y = Transpose(%c)      back to NCHW
///
/// Each tensor stays in the order of axes that its producer gives it. A Transpose is added only
/// where a reader cannot take that order, and one of the source graph just changes the recorded
/// order.

#include <algorithm>

#include <tenon/ops/structural.hpp>
#include <tenon/pass/passes.hpp>

#include "core/size_table.hpp"
#include "graph/conversions.hpp"
#include "graph/replay.hpp"
#include "op/axes.hpp"
#include "ops/elementwise/formula.hpp"
#include "pass/nested.hpp"

namespace tenon {
namespace {

/// How the target graph holds a tensor of the source: `value` is its transpose by `order`.
struct Stored {
  AnyValue value{};
  Permutation order{};
  /// An operator asked for this order, so others downstream probably will too.
  bool wanted = false;
};

/// One way to run a node: a form of its operator, with the order of axes at each port.
struct LayoutOption {
  Relayout layout;
  /// As in `Stored`.
  bool wanted;
};

const Permutation& order_at(const std::vector<Permutation>& orders, std::size_t i) {
  static constexpr Permutation identity;
  return i < orders.size() ? orders[i] : identity;
}

class LayoutPropagation {
 public:
  LayoutPropagation(const Graph& source, Graph& target) : source_(source), target_(target) {}

  std::vector<Stored> visit(NodeId id, const std::vector<Stored>& inputs) {
    const Node& node = source_[id];
    if (const auto* transpose = node.op.as<ops::Transpose>();
        transpose != nullptr && can_absorb(id)) {
      const Permutation moved = transpose->permutation(node.outputs[0].shape.rank());
      return {{inputs[0].value, moved.inverse().then(inputs[0].order), inputs[0].wanted}};
    }

    if (const std::optional<Stored> viewed = in_the_same_order(id, inputs)) return {*viewed};

    const LayoutOption best = choose(id, inputs);
    std::vector<AnyValue> arguments;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      arguments.push_back(in_order(inputs[i], order_at(best.layout.inputs, i)));
    }
    Node changed = node;
    changed.op = best.layout.op;
    for (std::size_t i = 0; i < changed.outputs.size(); ++i) {
      const Permutation& order = order_at(best.layout.outputs, i);
      TensorType& type = changed.outputs[i];
      type = {type.dtype, order(type.shape), order(type.layout)};
    }
    std::vector<Stored> results;
    for (const AnyValue& value : target_.values(target_.copy_node(changed, arguments))) {
      results.push_back({value, order_at(best.layout.outputs, results.size()), best.wanted});
    }
    return results;
  }

  /// The source's tensor transposed by `order`. If that has more axes, because the reader
  /// broadcasts the tensor, it first gets leading axes of size 1.
  AnyValue in_order(const Stored& stored, const Permutation& order) {
    if (!stored.value) return {};
    const Shape& shape = stored.value.shape();
    if (const int added = order.is_identity() ? 0 : order.rank() - shape.rank(); added > 0) {
      if (shape.rank() == 0) return stored.value;
      const AnyValue raised =
          target_.add(ops::Unsqueeze{detail::iota(added)}, in_order(stored, {}));
      return in_order({raised}, order);
    }
    const Permutation move = stored.order.inverse().then(order);
    return move.is_identity() ? stored.value : transposes_.apply(stored.value, transpose_by(move));
  }

 private:
  static Op transpose_by(const Permutation& move) { return ops::Transpose{move.axes(move.rank())}; }

  /// Whether a Transpose can be left out for now. Its input is then read later, by which time a
  /// variable may have been written.
  bool can_absorb(NodeId id) const {
    return source_[id].outputs[0].shape.has_rank() && !source_.is_pinned(id) &&
           !source_[source_[id].inputs[0].node].op.is<Variable>();
  }

  /// A view that only adds or drops axes of size 1 leaves the others in their stored order.
  /// Exporters put such views around each convolution along one axis.
  std::optional<Stored> in_the_same_order(NodeId id, const std::vector<Stored>& inputs) {
    const Node& node = source_[id];
    if (!node.op.sig().traits.view || inputs.size() != 1 || !inputs[0].wanted ||
        inputs[0].order.is_identity() || !can_absorb(id)) {
      return std::nullopt;
    }
    const Shape& x = source_.type(node.inputs[0]).shape;
    const Shape& y = node.outputs[0].shape;
    if (!y.has_extents() || x.rank() == y.rank() || node.outputs[0].layout.defined())
      return std::nullopt;
    const Ints from = axes_of(x, false);
    const Ints to = axes_of(y, false);
    const auto is_same = [&](std::int64_t a, std::int64_t b) { return x[a] == y[b]; };
    if (!std::ranges::equal(from, to, is_same)) return std::nullopt;
    Ints moved;
    for (const std::int64_t axis : inputs[0].order.axes(x.rank())) {
      if (from.contains(axis)) moved.push_back(to[from.find(axis)]);
    }
    // Then the transpose moves no element, and costs nothing.
    if (moved == to) return std::nullopt;
    const Permutation stored(axes_of(y, true) + moved);
    return Stored{detail::add_view(inputs[0].value, stored(y)), stored, true};
  }

  /// Those of size 1, or the others.
  static Ints axes_of(const Shape& shape, bool of_size_one) {
    Ints axes;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis].is(1) == of_size_one) axes.push_back(axis);
    }
    return axes;
  }

  LayoutOption choose(NodeId id, const std::vector<Stored>& inputs) const {
    const Node& node = source_[id];
    LayoutOption best{{node.op, {}, {}}, false};
    if (node.is_leaf() || node.has_effects()) return best;
    const Ports ports = source_.ports(id);
    const std::optional<Relayout> request = detail::relayout(node.op, ports, {});
    if (request) best = {*request, true};

    std::vector<Permutation> tried{{}};
    for (const Stored& input : inputs) {
      if (std::ranges::count(tried, input.order) > 0) continue;
      tried.push_back(input.order);
      auto layout = detail::relayout(node.op, ports, input.order);
      if (!layout) continue;
      const bool requested = request && layout->inputs == request->inputs;
      LayoutOption option{*std::move(layout), input.wanted || requested};
      // On a tie the transpose sinks past this node, since it may yet meet its inverse.
      if (cost(node, option, inputs) <= cost(node, best, inputs)) best = std::move(option);
    }
    return best;
  }

  /// The number of elements that an option transposes at run time. That includes outputs in an
  /// order that no operator asked for, since they will probably have to be transposed back.
  double cost(const Node& node, const LayoutOption& option,
              const std::vector<Stored>& inputs) const {
    double total = 0;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const auto& [value, order, wanted] = inputs[i];
      const Permutation& needed = order_at(option.layout.inputs, i);
      if (!value || value.node().is_constant || order == needed) continue;
      const bool same_rank =
          order.is_identity() || needed.is_identity() || order.rank() == needed.rank();
      if (same_rank && transposes_.has(value, transpose_by(order.inverse().then(needed)))) continue;
      total += detail::estimated_volume(value.shape());
    }
    for (std::size_t i = 0; i < node.outputs.size() && !option.wanted; ++i) {
      if (!order_at(option.layout.outputs, i).is_identity())
        total += detail::estimated_volume(node.outputs[i].shape);
    }
    return total;
  }

  const Graph& source_;
  Graph& target_;
  detail::Conversions transposes_;
};

}  // namespace

Graph passes::OptimiseLayout::operator()(Graph graph) const {
  graph = detail::transform_subgraphs(std::move(graph), *this);
  const auto changes_order = [&](NodeId id) {
    return graph[id].op.is<ops::Transpose>() || graph[id].op.record().relayout != nullptr;
  };
  if (!detail::any_node(graph, changes_order)) return graph;
  Graph target = detail::blank_like(graph);
  LayoutPropagation propagation(graph, target);
  detail::rebuild_into<Stored>(
      target, graph, [](AnyValue input) { return Stored{input}; },
      [&](NodeId id, const std::vector<Stored>& inputs) { return propagation.visit(id, inputs); },
      [&](const Stored& output) { return propagation.in_order(output, {}); });
  return target;
}

}  // namespace tenon
