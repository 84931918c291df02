#include "train/rules.hpp"

#include <tenon/ops/reduction.hpp>

#include "graph/infer.hpp"
#include "graph/open_sizes.hpp"
#include "graph/replay.hpp"
#include "op/derivative.hpp"
#include "ops/control/control.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/movement/open_sizes.hpp"
#include "pass/widen_halves.hpp"
#include "train/attention_rule.hpp"
#include "train/deferred_rules.hpp"
#include "train/loop_rule.hpp"
#include "train/postponed.hpp"
#include "train/reverse_mode.hpp"

namespace tenon::detail {
namespace {

using Values = std::vector<AnyValue>;

/// Gives one axis of a gradient the size of its input's, where only a run can tell whether that was
/// broadcast. The axis is split in two, of which the first has size 1 unless it was.
AnyValue summed_if_broadcast(const AnyValue& gradient, int axis, const Size& size) {
  const Shape& shape = gradient.shape();
  const Shape split = shape.slice(0, axis) + Shape{shape[axis].extent() / max(size, 1), size} +
                      shape.slice(axis + 1, shape.rank());
  return gradient.graph().add(ops::ReduceSum{{axis}, false}, reshape(gradient, split));
}

/// Sums a gradient over the axes along which `input` is broadcast to `extent`. Where the gradient
/// is itself the same all along such an axis, that is a multiplication. Each axis of the result has
/// size 1, or the very size of the input's.
AnyValue fitted(AnyValue gradient, const Shape& extent, const AnyValue& input) {
  const auto is_one = [](const Shape& of, int axis) { return of.rank() < -axis || of[axis].is(1); };
  const auto is_plain = [&](const Shape& of, int axis) {
    return is_one(of, axis) || same_size(of[axis].extent(), extent[axis].extent());
  };
  for (int axis = -extent.rank(); axis < 0; ++axis) {
    if (!is_plain(input.shape(), axis) || !is_plain(gradient.shape(), axis)) {
      gradient = reshape(expand_to(gradient, extent), extent);
      break;
    }
  }
  const Shape shape = gradient.shape();
  Ints summed;
  Size repeats = 1;
  for (int axis = -extent.rank(); axis < 0; ++axis) {
    if (!is_plain(input.shape(), axis)) {
      gradient = summed_if_broadcast(gradient, shape.axis(axis), input.shape()[axis].extent());
    }
    if (!is_one(input.shape(), axis) || is_one(extent, axis)) continue;
    if (is_one(shape, axis)) {
      repeats = repeats * extent[axis].extent();
    } else {
      summed.push_back(shape.rank() + axis);
    }
  }
  Graph& graph = gradient.graph();
  if (!summed.empty()) gradient = graph.add(ops::ReduceSum{summed}, gradient);
  if (!repeats.is_constant()) {
    const AnyValue factor = cast(size_value(graph, repeats), compute_type(gradient.dtype()));
    gradient = formula(std::multiplies{}, gradient, factor);
  } else if (const auto factor = static_cast<double>(repeats.value()); factor != 1) {
    gradient = formula([&](auto each) { return each * factor; }, gradient);
  }
  const Shape sizes = gradient.shape();
  const int surplus = std::max(sizes.rank() - input.shape().rank(), 0);
  return cast(reshape(gradient, sizes.slice(surplus, sizes.rank())), input.dtype());
}

Values from_formula(const Op& op, const Backward& node) {
  Values operands = inputs_of(node);
  operands.insert(operands.end(), {node.output(), node.gradient()});
  std::vector<Traced> loads;
  for (const AnyValue& operand : operands) {
    loads.push_back(Traced::input(static_cast<int>(loads.size()), operand.dtype()));
  }
  const Traced result = op.record().trace(op.descriptor(), loads.data());
  Values gradients(node.input_count());
  for (int i = 0; i < node.input_count(); ++i) {
    if (!node.wants(i)) continue;
    if (const auto slope = pull_back(result, loads[node.input_count()], loads.back(), i)) {
      const AnyValue gradient = add_formula(node.graph(), node.input(i).dtype(), *slope, operands);
      gradients[i] = fitted(gradient, node.output().shape(), node.input(i));
    }
  }
  return gradients;
}

/// Adds the parts again and walks back through them. Merging duplicates later makes them the same
/// nodes as those of the forward pass.
Values from_parts(const Graph& parts, const Backward& node, bool saves_memory) {
  Graph& graph = node.graph();
  Values arguments = inputs_of(node);
  std::erase_if(arguments, [](const AnyValue& argument) { return !argument; });
  const NodeId first = graph.size();
  const Values ys = inline_graph(graph, parts, arguments);

  GradientOptions options;
  for (int i = 0; i < node.output_count(); ++i) {
    options.heads.push_back(node.has_gradient(i) ? node.gradient(i) : AnyValue());
  }
  // A value on several ports gets its whole gradient through the first.
  Values xs;
  std::vector<int> ports;
  for (int i = 0; i < node.input_count(); ++i) {
    const auto is_same = [&](const AnyValue& x) { return x.entry() == node.input(i).entry(); };
    if (!node.wants(i) || std::ranges::any_of(xs, is_same)) continue;
    xs.push_back(node.input(i));
    ports.push_back(i);
  }
  const Values found =
      walk_back(graph, ys, xs, options, {.first = first, .saves_memory = saves_memory});
  Values gradients(node.input_count());
  for (std::size_t i = 0; i < xs.size(); ++i) gradients[ports[i]] = found[i];
  return gradients;
}

/// The body of a Fused node for these inputs, whichever sizes it was made for.
Graph typed_parts(const Graph& body, const Ports& ports) {
  const std::vector<TensorType> types = part_types(body, ports);
  Graph parts = blank_like(body);
  Values values;
  for (NodeId id = 0; id < body.size(); ++id) {
    Node part = body[id];
    part.outputs = {types[id]};
    Values inputs;
    for (const Entry input : part.inputs) inputs.push_back(input ? values[input.node] : AnyValue());
    values.push_back(parts.value({parts.copy_node(part, inputs)}));
  }
  parts.output("", values[body.outputs()[0].entry.node]);
  return parts;
}

/// For a node that holds graphs: a node of the same kind that holds their backward graphs. Its
/// arguments are the outputs' gradients and the old arguments, and its results the wanted
/// gradients.
class Nested {
 public:
  Nested(const Backward& node, bool saves_memory) : node_(node), saves_memory_(saves_memory) {
    for (int i = 0; i < node.output_count(); ++i) {
      if (node.has_gradient(i)) heads_.push_back(i);
    }
    for (int i = 0; i < node.input_count(); ++i) {
      if (node.wants(i)) wanted_.push_back(i);
    }
  }

  Values of(const ops::If& op) const {
    const auto branch = [&](const Subgraph& forward) {
      const Subgraph typed = try_specialise(forward, ports_of(node_));
      return typed ? backward(*typed, true) : forward;
    };
    return run(ops::If{branch(op.then_branch), branch(op.else_branch)}, {node_.input(0)});
  }

  Values of(const ops::Tiled& op) const {
    ops::Tiled tiled{backward(*op.body, false), op.rest ? backward(*op.rest, false) : nullptr,
                     op.size, op.step};
    for (const int i : heads_) tiled.input_axes.push_back(op.output_axes[i]);
    std::ranges::copy(op.input_axes, std::back_inserter(tiled.input_axes));
    for (const int i : wanted_) tiled.output_axes.push_back(op.input_axes[i]);
    return run(tiled, {});
  }

 private:
  /// A graph that `is_whole` gives the node's results, and not parts of them.
  Subgraph backward(const Graph& typed, bool is_whole) const {
    const Graph forward = settled_part(typed, node_.graph());
    Graph graph = blank_like(forward);
    set_size_table(graph, size_table_of(node_.graph()));
    const auto add_input = [&](const TensorType& type) {
      return graph.input(concat("input_", graph.size()), type);
    };
    GradientOptions options;
    for (const int i : heads_) {
      options.heads.push_back(add_input(is_whole ? node_.gradient(i).type()
                                                 : forward.type(forward.outputs()[i].entry)));
    }
    Values arguments;
    const auto unread = node_.input_count() - std::ssize(forward.inputs());
    for (int i = 0; i < unread; ++i) arguments.push_back(add_input(node_.input(i).type()));
    for (const NodeId id : forward.inputs()) arguments.push_back(add_input(forward.type({id})));

    const Values results = inline_graph(graph, forward, arguments);
    Values ys;
    Values xs;
    for (const int i : heads_) {
      AnyValue& head = options.heads[ys.size()];
      head = reshape(head, results[i].shape());
      ys.push_back(results[i]);
    }
    for (const int i : wanted_) xs.push_back(arguments[i]);
    const Values found = walk_back(graph, ys, xs, options, {.saves_memory = saves_memory_});
    for (std::size_t i = 0; i < xs.size(); ++i) {
      graph.output("",
                   found[i] ? expand_to(found[i], xs[i].shape()) : full(graph, xs[i].type(), 0));
    }
    return std::make_shared<const Graph>(std::move(graph));
  }

  Values run(const Op& op, Values arguments) const {
    for (const int i : heads_) arguments.push_back(node_.gradient(i));
    for (int i = 0; i < node_.input_count(); ++i) arguments.push_back(node_.input(i));
    const Values results = node_.graph().values(node_.graph().add_node(op, arguments));
    Values gradients(node_.input_count());
    for (std::size_t i = 0; i < results.size(); ++i) gradients[wanted_[i]] = results[i];
    return gradients;
  }

  const Backward& node_;
  bool saves_memory_;
  std::vector<int> heads_;
  std::vector<int> wanted_;
};

/// The ways that need each output's gradient at its full shape. Nothing if none applies.
std::optional<Values> from_whole_gradients(const Op& op, const Backward& node, bool saves_memory) {
  const bool is_deferred = op.deferred_count() > 0;
  if (is_deferred || op.record().gradient != nullptr) {
    Values gradients =
        is_deferred ? deferred_gradients(op, node) : op.record().gradient(op.descriptor(), node);
    // A rule may speak of optional inputs that this node leaves out.
    require(std::ssize(gradients) >= node.input_count() &&
                std::ssize(gradients) <= std::max(node.input_count(), op.sig().inputs.size()),
            "its gradient rule gives ", gradients.size(), " values for ", node.input_count(),
            " inputs");
    for (int i = 0; i < node.input_count(); ++i) {
      if (!node.wants(i) || !gradients[i]) continue;
      const Shape extent =
          within([&] { return concat("the gradient of ", op.input_name(i)); },
                 [&] { return broadcast(gradients[i].shape(), node.input(i).shape()); });
      gradients[i] = fitted(gradients[i], extent, node.input(i));
    }
    return gradients;
  }
  if (const auto* branch = op.as<ops::If>()) return Nested(node, saves_memory).of(*branch);
  if (const auto* tiled = op.as<ops::Tiled>()) return Nested(node, saves_memory).of(*tiled);
  if (!op.sig().traits.view) return std::nullopt;
  Values gradients(node.input_count());
  gradients[0] = reshape(node.gradient(), node.input().shape());
  return gradients;
}

}  // namespace

Graph parts_to_differentiate(const Op& op, const Ports& ports, const Registry& registry) {
  std::optional<Graph> expanded = expand(op, ports, registry);
  if (!expanded) throw NotKnown("its parts depend on sizes that are not known");
  const auto has_rule = [](const Op& part, const Ports&) { return has_gradient_rule(part); };
  Graph parts = expand_and_widen(*std::move(expanded), has_rule);
  for (NodeId id = 0; id < parts.size(); ++id) {
    require(is_pure(parts[id]), "it has no gradient, since its part ", parts[id],
            " cannot be run again");
  }
  return parts;
}

Values inputs_of(const Backward& node) {
  Values inputs(node.input_count());
  for (int i = 0; i < node.input_count(); ++i) inputs[i] = node.input(i);
  return inputs;
}

Ports ports_of(const Backward& node) {
  std::vector<std::optional<TensorType>> inputs(node.input_count());
  for (int i = 0; i < node.input_count(); ++i) {
    if (node.input(i)) inputs[i] = node.input(i).type();
  }
  std::vector<TensorType> outputs(node.output_count());
  for (int i = 0; i < node.output_count(); ++i) outputs[i] = node.output(i).type();
  return {std::move(inputs), std::move(outputs)};
}

Values input_gradients(const Op& op, const std::vector<Backward::Input>& inputs,
                       std::vector<Backward::Output> outputs, bool saves_memory) {
  const OpRecord& record = op.record();
  const Backward node(inputs, outputs);
  const bool can_repeat = is_pure(Node{op, ""});
  if (record.gradient == nullptr && can_repeat && op.deferred_count() == 0) {
    if (record.trace != nullptr) return from_formula(op, node);
    if (const auto* fused = op.as<ops::Fused>()) {
      return from_parts(typed_parts(*fused->body, ports_of(node)), node, saves_memory);
    }
    if (const auto* loop = op.as<ops::Loop>()) return loop_gradients(*loop, node, saves_memory);
    if (record.compose != nullptr) {
      return from_parts(parts_to_differentiate(differentiated_form(op, node), ports_of(node),
                                               node.graph().registry()),
                        node, saves_memory);
    }
  }
  for (auto& [value, gradient, has_gradient] : outputs) {
    gradient =
        has_gradient ? expand_to(gradient, value.shape()) : full(node.graph(), value.type(), 0);
  }
  if (record.gradient != nullptr || can_repeat) {
    if (auto found = from_whole_gradients(op, {inputs, std::move(outputs)}, saves_memory)) {
      return *std::move(found);
    }
  }
  throw Unsupported("its operator has no gradient");
}

}  // namespace tenon::detail
