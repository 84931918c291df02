/// One walk follows the signal's axis through the graph, by the operators' axis declarations.

#include "runtime/streaming/causal.hpp"

#include <tenon/ops/recurrent.hpp>
#include <tenon/ops/shaping.hpp>

#include "graph/replay.hpp"
#include "op/attributes.hpp"
#include "op/axes.hpp"
#include "ops/elementwise/formula.hpp"
#include "ops/movement/open_sizes.hpp"
#include "ops/movement/shape_arithmetic.hpp"
#include "runtime/stages.hpp"
#include "runtime/streaming/signal.hpp"

namespace tenon::detail {
namespace {

bool depends_on_whole(const Signal& signal) { return !signal.flows() && !signal.complaint.empty(); }
bool follows_from_length(const Signal& signal) { return depends_on_whole(signal) && !signal.value; }

/// The one axis of unknown size, if there is just one.
std::optional<int> open_axis(const Shape& shape) {
  if (!shape.has_rank() || std::ranges::count(shape, false, &Dim::known) != 1) return std::nullopt;
  return static_cast<int>(std::ranges::find(shape, false, &Dim::known) - shape.begin());
}

class CausalWalk {
 public:
  CausalWalk(const Graph& source, const BlockOptions& options)
      : source_(source), options_(options), block_{blank_like(source), options} {}

  BlockGraph run() && {
    Graph& target = block_.target;
    Signals inputs;
    std::vector<SignalAxis> axes;
    for (const NodeId id : source_.inputs()) {
      inputs.push_back(input(source_[id]));
      axes.push_back({inputs.back().axis, inputs.back().rate});
    }
    require(std::ranges::any_of(inputs, &Signal::flows), "no input has a dimension named ",
            in_quotes(options_.axis));
    const std::string name = "stream/position";
    block_.position = options_.is_open ? target.input(name, {DType::i64, Shape()})
                                       : target.variable(name, Tensor(DType::i64, {}));

    const auto translate = [&](NodeId id, const Signals& given) { return visit(id, given); };
    std::vector<AnyValue> outputs;
    for (const Signal& output : replay(source_, target, inputs, translate)) {
      require(output.tail == 0 && output.value, output.complaint);
      require(output.shift <= 0, output.value.node(), ": its output begins before the input does");
      outputs.push_back(output.value);
      axes.push_back({output.axis, output.rate});
    }
    if (!options_.is_open) {
      const auto advance = [&](auto position) { return position + options_.frames; };
      target.add(ops::Assign{}, block_.position, formula(advance, block_.position));
    }
    finish_like(target, source_, outputs);
    return {std::move(target), std::move(axes), block_.recurrence_start};
  }

 private:
  Signal input(Node node) {
    Shape& shape = node.outputs[0].shape;
    const std::optional<int> axis = open_axis(shape);
    const bool flows = axis && shape[*axis].name() == options_.axis;
    require(flows || shape.is_static(), "input ", in_quotes(node.name), " is ", shape,
            ", but streaming needs every size other than ", in_quotes(options_.axis));
    if (!flows) return {copied(node, {})[0]};
    if (!options_.is_open) shape[*axis] = checked_multiply(options_.frames, options_.stride);
    return {copied(node, {})[0], *axis, options_.stride};
  }

  Signals visit(NodeId id, const Signals& inputs) {
    const Node& node = source_[id];
    const auto first = std::ranges::find_if(inputs, &Signal::flows);
    if (first == inputs.end()) return beside_signal(id, inputs);
    if (node.op.is<ops::ShapeOf>()) {
      return measured(id, concat(node, ": the model depends on the length of its whole signal"));
    }
    // A view's result is known from its type, whatever computes its shape.
    const bool is_view = node.op.sig().traits.view && first == inputs.begin();
    for (const Signal& other : inputs) {
      require(is_view || !depends_on_whole(other), other.complaint);
      if (!other.flows()) continue;
      require(other.rate == first->rate, node, ": its inputs do not run at the same rate");
      require(other.tail == first->tail, (other.tail > first->tail ? other : *first).complaint);
      require(other.shift == first->shift, node, ": its inputs do not start at the same step");
    }
    return within([&] { return to_string(node); },
                  [&] {
                    if (is_view) return Signals{viewed(node, inputs[0])};
                    return follow(id, inputs, static_cast<int>(first - inputs.begin()));
                  });
  }

  /// For a node that has no input along the signal.
  Signals beside_signal(NodeId id, const Signals& inputs) {
    Signal model;
    for (const Signal& each : inputs) {
      if (follows_from_length(each)) return measured(id, each.complaint);
      if (depends_on_whole(each) && each.tail >= model.tail) model = each;
    }
    return results(copied(source_[id], values_of(inputs)), model);
  }

  /// For arithmetic on the signal's shape. Exporters take the other sizes from there too, as for a
  /// recurrent layer's first state, and those are constants.
  Signals measured(NodeId id, const std::string& complaint) {
    const Node& node = source_[id];
    require(!node.has_effects(), complaint);
    Signals outputs(node.outputs.size(), {.complaint = complaint});
    if (outputs.size() != 1) return outputs;
    if (const auto elements = all_elements(source_, {id})) {
      const TensorType& type = node.outputs[0];
      return {{block_.target.constant(
          Sizes(*elements, type.shape.sizes()).tensor(type.element(), {}))}};
    }
    return outputs;
  }

  /// `port` is the first input that flows.
  Signals follow(NodeId id, const Signals& inputs, int port) {
    const Node& node = source_[id];
    if (node.op.is<ops::Recurrent>()) return stream_recurrence(block_, node, inputs);
    const Ports ports = source_.ports(id);
    const std::optional<AxisMap> map = axis_map(node.op, ports);
    if (!map)
      fail("it cannot be streamed, since it does not say how it treats ", in_quotes(options_.axis));
    const std::int64_t label = map->inputs[port][inputs[port].axis];
    const AxisRole role = map->roles[label];
    if (role == AxisRole::mapped || role == AxisRole::broadcast) {
      return stepwise(node, inputs, inputs[port], *map, label);
    }
    if (port == 0 && std::ranges::count_if(inputs, &Signal::flows) == 1) {
      if (std::optional<Signal> y = stream_window(block_, node, ports, inputs))
        return {*std::move(y)};
    }
    fail("it does not keep step with ", in_quotes(options_.axis),
         role == AxisRole::reduced ? ": it combines all steps, so the model is not causal" : "");
  }

  Signal viewed(const Node& node, Signal signal) const {
    const Shape& shape = node.outputs[0].shape;
    const std::optional<int> axis = open_axis(shape);
    const auto around = [](const Shape& all, int along) {
      return std::pair(all.slice(0, along).element_count(),
                       all.slice(along + 1, all.rank()).element_count());
    };
    if (!axis || around(shape, *axis) != around(signal.value.shape(), signal.axis)) {
      fail("it merges ", in_quotes(options_.axis), " with another axis");
    }
    Ints sizes;
    for (const Dim& dim : shape) sizes.push_back(dim.known() ? dim.size() : -1);
    signal.value = signal.value.graph().add(ops::Reshape{sizes}, signal.value);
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
    Signals outputs = results(block_.add(node, node.op, values_of(inputs)), model);
    for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i].axis = map.outputs[i].find(label);
    return outputs;
  }

  std::vector<AnyValue> copied(const Node& node, const std::vector<AnyValue>& inputs) {
    return block_.target.values(block_.target.copy_node(node, inputs));
  }

  static Signals results(const std::vector<AnyValue>& values, const Signal& model) {
    Signals all(values.size(), model);
    for (std::size_t i = 0; i < all.size(); ++i) all[i].value = values[i];
    return all;
  }

  const Graph& source_;
  const BlockOptions& options_;
  BlockBuilder block_;
};

}  // namespace

std::vector<AnyValue> values_of(const Signals& signals) {
  std::vector<AnyValue> all(signals.size());
  std::ranges::transform(signals, all.begin(), &Signal::value);
  return all;
}

std::vector<AnyValue> BlockBuilder::add(Node model, const Op& op,
                                        const std::vector<AnyValue>& inputs) {
  model.op = op;
  std::vector<TensorType> outputs;
  for (const TensorType& type : model.outputs) outputs.push_back({type.dtype});
  return target.values(add_like(target, model, inputs, outputs));
}

AnyValue BlockBuilder::position_of(const Signal& x) const {
  if (x.rate == 1) return position;
  return formula([&](Traced frames) { return frames * x.rate; }, position);
}

/// This comes before the walk, since no later pass could change the layout of what the variables
/// hold.
Graph prepare_for_blocks(Graph graph, const CompileOptions& options) {
  const auto is_layer = [](const Op& op, const Ports& /*ports*/) {
    return op.is<ops::Recurrent>();
  };
  return prepare_weights(std::move(graph), options, {is_layer, widen_recurrences});
}

std::int64_t stride_of(const Graph& source, const std::string& axis) {
  BlockOptions options{.axis = axis, .is_open = true};
  for (;;) {
    try {
      for_blocks(source, options);
      return options.stride;
    } catch (const FrameTooShort& frame) {
      options.stride = checked_multiply(options.stride, frame.factor);
    }
  }
}

BlockGraph for_blocks(const Graph& source, const BlockOptions& options) {
  return CausalWalk(source, options).run();
}

}  // namespace tenon::detail
