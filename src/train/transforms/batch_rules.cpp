#include "train/transforms/batch_rules.hpp"

#include <tenon/ops/linear.hpp>
#include <tenon/ops/movement.hpp>
#include <tenon/ops/normalisation.hpp>

#include "op/axes.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/movement/open_sizes.hpp"

namespace tenon::detail {
namespace {

using Values = std::vector<AnyValue>;
using Outcome = std::optional<Values>;

Shape ones(int rank) { return Ints::filled(rank, 1); }

/// A batched value, with axes of size 1 after the first, so that it broadcasts against `rank` more.
AnyValue aligned(const AnyValue& x, int rank) {
  const Shape& shape = x.shape();
  return reshape(x, Shape{shape[0]} + ones(rank + 1 - shape.rank()) + shape.slice(1, shape.rank()));
}

/// Adds `op` in place of the node, if it takes these inputs and gives the shapes that `widened`
/// makes of the node's own. An operator may refuse them, as one that has a fixed rank does.
Outcome try_node(const BatchNode& batch, const Op& op, const Values& inputs,
                 const std::function<Shape(int output, Shape own)>& widened = {}) try {
  const NodeId id = batch.graph.add_node(op, inputs, batch.node.name);
  for (int i = 0; i < batch.ports.output_count(); ++i) {
    const TensorType& own = batch.ports.output_type(i);
    batch.graph.refine(
        {id, i}, {own.dtype, widened ? widened(i, own.shape) : Shape{batch.size} + own.shape});
  }
  return batch.graph.values(id);
} catch (const Error&) {
  return std::nullopt;
}

Outcome as_elementwise(const BatchNode& batch) {
  const Op& op = batch.node.op;
  if (op.record().trace == nullptr && !op.is<ops::Barrier>() && !op.is<ops::Copy>() &&
      !op.is<ops::Dropout>()) {
    return std::nullopt;
  }
  Values inputs = values_of(batch.inputs);
  for (int i = 0; i < batch.node.port_count(); ++i) {
    if (batch.inputs[i].is_batched) inputs[i] = aligned(inputs[i], batch.ports.output(0).rank());
  }
  return try_node(batch, op, inputs);
}

AnyValue batched_gather(const BatchNode& batch, int axis) {
  const auto& [x, is_x_batched] = batch.inputs[0];
  const auto& [indices, are_indices_batched] = batch.inputs[1];
  if (!are_indices_batched) return batch.graph.add(ops::Gather{axis + 1}, x, indices);
  if (!is_x_batched) return move_axis(batch.graph.add(ops::Gather{axis}, x, indices), axis, 0);
  const Shape& own = batch.ports.input(0);
  const Shape before = own.slice(0, axis);
  const Shape after = own.slice(axis + 1, own.rank());
  const Shape& picked = batch.ports.input(1);
  const AnyValue table = reshape(move_axis(x, axis + 1, 0), Shape{own[axis], batch.size} + before +
                                                                ones(picked.rank()) + after);
  return batch.graph.add(
      ops::Pick{}, table,
      reshape(indices, Shape{batch.size} + ones(before.rank()) + picked + ones(after.rank())));
}

/// For the operators whose attributes speak of every axis, or whose axes depend on another input's.
Outcome as_movement(const BatchNode& batch) {
  const Op& op = batch.node.op;
  const AnyValue& x = batch.inputs[0].value;
  if (const auto* gather = op.as<ops::Gather>()) {
    return Values{batched_gather(batch, batch.ports.input(0).axis(gather->axis))};
  }
  if (!batch.inputs[0].is_batched) return std::nullopt;
  const Shape& y = batch.ports.output(0);
  if (op.sig().traits.view && op.record().gradient == nullptr) {
    return Values{reshape(x, Shape{batch.size} + y)};
  }
  if (op.record().tag == &type_tag<ops::Expand> || op.is<Broadcast>()) {
    return Values{expand_to(aligned(x, y.rank()), Shape{batch.size} + y)};
  }
  const auto* swap = op.as<ops::Transpose>();
  if (swap == nullptr) return std::nullopt;
  Ints order{0};
  for (const std::int64_t axis : swap->permutation(y.rank()).axes(y.rank()))
    order.push_back(axis + 1);
  return Values{transpose(x, order)};
}

/// The batch is one more letter of an einsum.
Outcome as_product(const BatchNode& batch) {
  constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXY";
  const Op& op = batch.node.op;
  if (!op.is<ops::MatMul>() && !op.is<ops::Einsum>()) return std::nullopt;
  const std::optional<AxisMap> map = axis_map(op, batch.ports);
  if (!map || map->roles.size() > letters.size()) return std::nullopt;
  const auto term = [&](const Ints& labels, bool is_batched) {
    std::string text = is_batched ? "Z" : "";
    for (const std::int64_t label : labels) text += letters[label];
    return text;
  };
  std::vector<std::string> terms;
  terms.reserve(batch.inputs.size());
  for (const Mapped& input : batch.inputs) {
    terms.push_back(term(map->inputs[terms.size()], input.is_batched));
  }
  return try_node(batch, ops::Einsum{concat(join(terms, ","), "->", term(map->outputs[0], true))},
                  values_of(batch.inputs));
}

/// With `axis_roles`, the attribute names the next axes.
Outcome with_shifted_axes(const BatchNode& batch) {
  const Op& op = batch.node.op;
  const std::string_view attribute = op.record().along.attribute;
  if (attribute.empty() || std::ranges::count(op.deferred(), attribute) > 0) return std::nullopt;
  std::vector<std::int64_t> shifted;
  for (const std::int64_t axis : named_axes(op, batch.ports)) shifted.push_back(axis + 1);
  // An empty list would name the batch too.
  if (shifted.empty()) return std::nullopt;
  Values inputs = values_of(batch.inputs);
  for (int i = 0; i < batch.node.port_count(); ++i) {
    if (inputs[i] && batch.ports.input(i).rank() == batch.ports.input(0).rank()) {
      inputs[i] = with_batch(batch.inputs[i], batch.size);
    } else if (batch.inputs[i].is_batched) {
      return std::nullopt;
    }
  }
  return try_node(batch, op.with(attribute, shifted), inputs);
}

/// With `flatten`, a softmax cannot state `axis_roles`. But it never mixes the axes before its own.
Outcome as_softmax(const BatchNode& batch) {
  const Op& op = batch.node.op;
  if (!op.is<ops::Softmax>() && !op.is<ops::LogSoftmax>()) return std::nullopt;
  const std::int64_t axis = batch.ports.input(0).axis(std::get<std::int64_t>(op.attribute("axis")));
  return try_node(batch, op.with("axis", axis + 1), values_of(batch.inputs));
}

/// With ports such as `T[..., n]`, the batch is one more leading axis. A bare `T[...]` says only
/// that shapes are equal, and an axis in an attribute might be counted from the start.
Outcome with_leading_axis(const BatchNode& batch) {
  const Op& op = batch.node.op;
  const auto names_axes = [](std::string_view name) { return name == "axis" || name == "axes"; };
  if (op.record().axis_map != nullptr || !op.record().along.attribute.empty() ||
      std::ranges::any_of(op.attribute_names(), names_axes)) {
    return std::nullopt;
  }
  bool has_own_axes = false;
  const auto has_leading_axes = [&](const Port& port) {
    const DeclaredShape shape = parse_shape(port.dims);
    has_own_axes = has_own_axes || (shape.has_ellipsis && !shape.axes.empty());
    return shape.has_ellipsis;
  };
  Values inputs = values_of(batch.inputs);
  for (int i = 0; i < batch.node.port_count(); ++i) {
    if (inputs[i] && has_leading_axes(op.sig().input(i))) {
      inputs[i] = with_batch(batch.inputs[i], batch.size);
    } else if (batch.inputs[i].is_batched) {
      return std::nullopt;
    }
  }
  if (!std::ranges::all_of(op.sig().outputs, has_leading_axes) || !has_own_axes)
    return std::nullopt;
  return try_node(batch, op, inputs);
}

/// How many inputs would have to be repeated if the batch joined the axis with this label, or
/// nothing if it cannot.
std::optional<int> cost_of_joining(const BatchNode& batch, const AxisMap& map, std::int64_t label) {
  const auto has_it_once = [&](const Ints& labels) {
    return std::ranges::count(labels, label) == 1;
  };
  if ((map.roles[label] != AxisRole::mapped && map.roles[label] != AxisRole::broadcast) ||
      !std::ranges::all_of(std::span(map.outputs).first(batch.node.outputs.size()), has_it_once)) {
    return std::nullopt;
  }
  int repeated = 0;
  for (std::size_t i = 0; i < batch.inputs.size(); ++i) {
    const auto& [x, is_batched] = batch.inputs[i];
    if (!x || (!is_batched && !map.inputs[i].contains(label))) continue;
    if (!has_it_once(map.inputs[i])) return std::nullopt;
    repeated += is_batched ? 0 : 1;
  }
  return repeated;
}

/// The batch joins an axis whose positions are independent already, as a convolution's own batch.
Outcome with_longer_axis(const BatchNode& batch) {
  const std::optional<AxisMap> map = axis_map(batch.node.op, batch.ports);
  if (!map) return std::nullopt;
  int label = -1;
  for (int each = 0, least = std::numeric_limits<int>::max(); each < std::ssize(map->roles);
       ++each) {
    const int cost = cost_of_joining(batch, *map, each).value_or(least);
    if (cost < least) label = each;
    least = std::min(least, cost);
  }
  if (label < 0) return std::nullopt;

  const Size length = batch.ports.output(0)[map->outputs[0].find(label)].extent();
  const auto with_size = [](Shape shape, int axis, const Size& size) {
    shape[axis] = size;
    return shape;
  };
  Values inputs = values_of(batch.inputs);
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const int axis = inputs[i] ? map->inputs[i].find(label) : -1;
    if (axis < 0) continue;
    const Shape& own = batch.ports.input(i);
    const bool is_shared = !batch.inputs[i].is_batched && own[axis].is(1);
    if (is_shared && map->roles[label] == AxisRole::broadcast) continue;
    const AnyValue whole = expand_to(inputs[i], Shape{batch.size} + with_size(own, axis, length));
    inputs[i] = reshape(move_axis(whole, 0, axis), with_size(own, axis, batch.size * length));
  }
  Outcome outputs = try_node(batch, batch.node.op, inputs, [&](int i, const Shape& own) {
    return with_size(own, map->outputs[i].find(label), batch.size * length);
  });
  for (int i = 0; outputs && i < batch.ports.output_count(); ++i) {
    const Shape& own = batch.ports.output(i);
    const int axis = map->outputs[i].find(label);
    const Shape split = own.slice(0, axis) + Shape{batch.size} + own.slice(axis, own.rank());
    (*outputs)[i] = move_axis(reshape((*outputs)[i], split), axis, 0);
  }
  return outputs;
}

}  // namespace

Values values_of(const std::vector<Mapped>& list) {
  Values values(list.size());
  std::ranges::transform(list, values.begin(), &Mapped::value);
  return values;
}

AnyValue with_batch(const Mapped& x, const Size& size) {
  return x.is_batched ? x.value : expand_to(x.value, Shape{size} + x.value.shape());
}

std::optional<std::vector<AnyValue>> batched_by_axes(const BatchNode& batch) {
  const auto attributes = std::span(batch.inputs).subspan(batch.node.port_count());
  if (std::ranges::any_of(attributes, &Mapped::is_batched)) return std::nullopt;
  for (const auto rule : {as_elementwise, as_movement, as_product, with_shifted_axes, as_softmax,
                          with_leading_axis, with_longer_axis}) {
    if (Outcome outputs = rule(batch)) return outputs;
  }
  return std::nullopt;
}

}  // namespace tenon::detail
