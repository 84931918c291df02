/// Every tensor along the signal's axis becomes a block of the same length. Step `p` of the stream
/// holds the element that the whole tensor has at `p + shift`: the last that input `p` allows.

#include "runtime/streaming/causal.hpp"

#include <tenon/ops/streaming.hpp>

#include "graph/replay.hpp"
#include "op/attributes.hpp"
#include "op/axes.hpp"
#include "ops/elementwise/formula.hpp"

namespace tenon::detail {
namespace {

struct Signal {
  AnyValue value{};
  /// -1 for a tensor that does not run along the signal.
  int axis = -1;
  /// If positive, it has so many elements before the stream begins.
  std::int64_t shift = 0;
  /// What those hold, as a scalar, if they are padding.
  std::optional<Tensor> lead{};
  /// How many elements it has after the input has ended, and the node that gave it the first.
  std::int64_t tail = 0;
  std::string culprit{};

  bool flows() const { return axis >= 0; }
};
using Signals = std::vector<Signal>;

[[noreturn]] void refuse_lookahead(const Signal& signal) {
  fail(signal.culprit, ": it reads ahead, so the model is not causal");
}

/// The one axis of unknown size, if there is just one.
std::optional<int> open_axis(const Shape& shape) {
  if (!shape.has_rank() || std::ranges::count(shape, false, &Dim::known) != 1) return std::nullopt;
  return static_cast<int>(std::ranges::find(shape, false, &Dim::known) - shape.begin());
}

class CausalWalk {
 public:
  CausalWalk(const Graph& source, const BlockOptions& options)
      : source_(source), options_(options), target_(blank_like(source)) {}

  BlockGraph run() && {
    Signals inputs;
    std::vector<int> axes;
    for (const NodeId id : source_.inputs()) {
      axes.push_back(inputs.emplace_back(input(source_[id])).axis);
    }
    require(std::ranges::any_of(inputs, &Signal::flows), "no input has a dimension named ",
            in_quotes(options_.axis));
    const std::string name = "stream/position";
    position_ = options_.takes_position ? target_.input(name, {DType::i64, Shape()})
                                        : target_.variable(name, Tensor(DType::i64, {}));

    const auto translate = [&](NodeId id, const Signals& given) { return visit(id, given); };
    std::vector<AnyValue> outputs;
    for (const Signal& output : replay(source_, target_, inputs, translate)) {
      if (output.tail > 0) refuse_lookahead(output);
      require(output.shift <= 0, output.value.node(), ": its output begins before the input does");
      outputs.push_back(output.value);
      axes.push_back(output.axis);
    }
    if (!options_.takes_position) {
      const auto advance = [&](auto position) { return position + options_.block; };
      target_.add(ops::Assign{}, position_, formula(advance, position_));
    }
    finish_like(target_, source_, outputs);
    return {std::move(target_), std::move(axes)};
  }

 private:
  Signal input(Node node) {
    Shape& shape = node.outputs[0].shape;
    const std::optional<int> axis = open_axis(shape);
    const bool flows = axis && shape[*axis].name() == options_.axis;
    require(flows || shape.is_static(), "input ", in_quotes(node.name), " is ", shape,
            ", but streaming needs every size other than ", in_quotes(options_.axis));
    if (flows) shape[*axis] = options_.block;
    return {target_.value({target_.copy_node(node, {})}), flows ? *axis : -1};
  }

  Signals visit(NodeId id, const Signals& inputs) {
    const Node& node = source_[id];
    const auto first = std::ranges::find_if(inputs, &Signal::flows);
    if (first == inputs.end()) return results(target_.copy_node(node, values(inputs)), {});
    for (const Signal& other : inputs) {
      if (!other.flows() || (other.shift == first->shift && other.tail == first->tail)) continue;
      if (other.tail != first->tail) refuse_lookahead(other.tail > first->tail ? other : *first);
      fail(node, ": its inputs do not start at the same step");
    }
    return within([&] { return to_string(node); },
                  [&] { return follow(id, inputs, static_cast<int>(first - inputs.begin())); });
  }

  /// `port` is the first input that flows.
  Signals follow(NodeId id, const Signals& inputs, int port) {
    const Node& node = source_[id];
    if (node.op.sig().traits.view && port == 0 && node.op.deferred_count() == 0) {
      return {viewed(node, inputs[0])};
    }
    const Ports ports = source_.ports(id);
    const std::optional<AxisMap> map = axis_map(node.op, ports);
    if (!map)
      fail("it cannot be streamed, since it does not say how it treats ", in_quotes(options_.axis));
    const std::int64_t label = map->inputs[port][inputs[port].axis];
    const AxisRole role = map->roles[label];
    if (role == AxisRole::mapped || role == AxisRole::broadcast) {
      return stepwise(node, inputs, inputs[port], *map, label);
    }
    const auto reach = node.op.record().reach;
    const bool is_alone = port == 0 && std::ranges::count_if(inputs, &Signal::flows) == 1;
    const std::optional<Reach> window = reach != nullptr && is_alone
                                            ? reach(node.op.descriptor(), ports, inputs[0].axis)
                                            : std::nullopt;
    if (!window) {
      fail("it does not keep step with ", in_quotes(options_.axis),
           role == AxisRole::reduced ? ": it combines all steps, so the model is not causal" : "");
    }
    return {windowed(node, inputs, *window)};
  }

  Signal viewed(const Node& node, Signal signal) const {
    const Shape& shape = node.outputs[0].shape;
    const std::optional<int> axis = open_axis(shape);
    const Ints from = signal.value.shape().sizes();
    if (!axis || shape.slice(0, *axis).element_count() != product(from.slice(0, signal.axis)) ||
        shape.slice(*axis + 1, shape.rank()).element_count() !=
            product(from.slice(signal.axis + 1, from.size()))) {
      fail("it merges ", in_quotes(options_.axis), " with another axis");
    }
    Shape block = shape;
    block[*axis] = options_.block;
    signal.value = reshape(signal.value, block.sizes());
    signal.axis = *axis;
    return signal;
  }

  Signals stepwise(const Node& node, const Signals& inputs, Signal model, const AxisMap& map,
                   std::int64_t label) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i].value) continue;
      const int axis = map.inputs[i].find(label);
      require(inputs[i].flows() ? inputs[i].axis == axis
                                : axis < 0 || inputs[i].value.shape()[axis].is(1),
              "its input ", i, " does not run along ", in_quotes(options_.axis), " as others do");
    }
    if (model.lead && is_implicit_cast(source_, node)) {
      model.lead = Tensor::full(node.outputs[0].element(), {}, model.lead->to_vector<double>()[0]);
    } else if (!node.op.is<ops::Transpose>()) {
      model.lead.reset();
    }
    Signals outputs = results(add(node, node.op, values(inputs)), model);
    for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i].axis = map.outputs[i].find(label);
    return outputs;
  }

  Signal windowed(const Node& node, const Signals& inputs, const Reach& reach) {
    const Signal& x = inputs[0];
    const std::optional<Tensor> fill = fill_of(reach, inputs);
    if (reach.before > 0 && x.shift < 0 && x.tail > 0) refuse_lookahead(x);
    require(reach.before <= 0 || (fill && x.shift >= 0), "it pads with what a stream cannot know");
    Signal y = x;
    if (x.shift <= 0 || (reach.before > 0 && x.lead != fill))
      y.lead = x.shift > 0 ? std::nullopt : fill;
    if (x.tail == 0) y.culprit = to_string(node);
    // Dropping the last steps is the same as waiting for them.
    const std::int64_t delay = std::max<std::int64_t>(-(x.tail + reach.after), 0);
    const std::int64_t span = checked_add(checked_multiply(reach.taps - 1, reach.dilation), delay);
    y.tail = x.tail + reach.after + delay;
    y.shift = x.shift + reach.before - span;

    std::vector<AnyValue> arguments = values(inputs);
    if (span > 0) {
      require(y.lead || x.shift + reach.before <= 0, "it reads what precedes the signal");
      Ints room = x.value.shape().sizes();
      room[x.axis] = checked_add(span, options_.max_block);
      const AnyValue memory =
          target_.variable(target_.unique_name(Variable{}, node.name + "/past"),
                           repeated(y.lead.value_or(Tensor(x.value.dtype(), {})), room));
      const ops::History history{x.axis, reach.taps, reach.dilation, delay};
      arguments[0] = target_.value(
          {target_.add_node(history, {memory, x.value, position_}, node.name + "/history")});
    }
    if (reach.taps > 1) y.lead.reset();
    y.value = arguments[0];
    if (!reach.unpadded) return y;
    const Op op = reach.unpadded(std::min(reach.dilation, options_.block));
    y.value = target_.value({add(node, op, arguments)});
    return y;
  }

  static std::optional<Tensor> fill_of(const Reach& reach, const Signals& inputs) {
    if (reach.fill_input) {
      const auto* given = inputs.at(*reach.fill_input).value.node().op.as<Constant>();
      return given != nullptr ? std::optional(given->value) : std::nullopt;
    }
    if (!reach.fill) return std::nullopt;
    return Tensor::full(inputs[0].value.dtype(), {}, *reach.fill);
  }

  static Tensor repeated(const Tensor& scalar, const Ints& shape) {
    Tensor whole = Tensor::uninitialised(scalar.dtype(), shape);
    for (std::int64_t at = 0; at < whole.byte_size(); at += scalar.byte_size()) {
      std::copy_n(scalar.data(), scalar.byte_size(), whole.data() + at);
    }
    return whole;
  }

  /// With the element types that `model` has.
  NodeId add(Node model, const Op& op, const std::vector<AnyValue>& inputs) {
    model.op = op;
    std::vector<TensorType> outputs;
    for (const TensorType& type : model.outputs) outputs.push_back({type.dtype});
    return add_like(target_, model, inputs, outputs);
  }

  static std::vector<AnyValue> values(const Signals& signals) {
    std::vector<AnyValue> all(signals.size());
    std::ranges::transform(signals, all.begin(), &Signal::value);
    return all;
  }

  Signals results(NodeId id, Signal model) {
    Signals all;
    for (const AnyValue& value : target_.values(id)) {
      model.value = value;
      all.push_back(model);
    }
    return all;
  }

  const Graph& source_;
  const BlockOptions& options_;
  Graph target_;
  AnyValue position_;
};

}  // namespace

BlockGraph for_blocks(const Graph& source, const BlockOptions& options) {
  require(options.block > 0, "a block must have at least one step, got ", options.block);
  return CausalWalk(source, options).run();
}

}  // namespace tenon::detail
