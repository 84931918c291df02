/// The ONNX operators that normalise.

#include "io/onnx/operators/normalisation.hpp"

#include <tenon/io/onnx.hpp>

#include "io/onnx/tensor.hpp"
#include "ops/elementwise/formula.hpp"

namespace tenon::detail::onnx {

using namespace ops;
using Values = NodeImport::Values;

Values layer_normalised(const Standardise& op, const AnyValue& x, const AnyValue& scale,
                        const AnyValue& bias) {
  Graph& g = x.graph();
  Values results = g.values(g.add_node(op, {widened(x)}));
  AnyValue& y = results[0];
  y = y * cast(scale, y.dtype());
  if (bias) y = y + cast(bias, y.dtype());
  // The scale and the bias may broadcast, but x may not.
  g.refine(y.entry(), {{}, x.shape()});
  return results;
}

Values dropped_at_random(NodeImport& node, const AnyValue& ratio) {
  const AnyValue x = node.input(0);
  DropoutMask op;
  // The generator takes 32 bits.
  if (node.find("seed")) op.seed = static_cast<std::uint32_t>(node.get<std::int64_t>("seed", 0));
  const AnyValue draw = node.graph().constant(Tensor::scalar(std::int64_t{0}));
  const AnyValue mask = node.emit(op, {draw, x, ratio})[0];
  const Graph::Scope scope = node.scope();
  const auto scaled = [](auto x, auto kept, auto scale) { return math::where(kept, x * scale, 0); };
  return {formula(scaled, x, mask, cast(1 / (1 - ratio), compute_type(x.dtype()))), mask};
}

namespace {

float epsilon_of(NodeImport& node) { return static_cast<float>(node.get("epsilon", 1e-5)); }

/// The type in which statistics are given out. They are computed in f32 or better regardless.
DType stash_type(NodeImport& node) {
  return dtype_from_code(node.get<std::int64_t>("stash_type", 1));
}

/// From opset 15 on, the scale and bias, and the statistics, may have other types than x. All are
/// brought to one that holds each of them.
Values in_common_type(Values values) {
  const std::optional<DType> first = values[0].type().dtype;
  std::optional<DType> common;
  for (const AnyValue& value : values) {
    const std::optional<DType> own = value.type().dtype;
    if (!first || !own || own == first) continue;
    common = std::max({common.value_or(DType::f32), *first, *own});
  }
  for (AnyValue& value : values) {
    if (common && value.type().dtype) value = cast(value, *common);
  }
  return values;
}

/// `inputs` are the node's five, in one type.
Values batch_norm_in_training(NodeImport& node, const Values& inputs) {
  node.support_only("spatial", true);
  const Graph::Scope scope = node.scope();
  Graph& g = node.graph();
  const Values batch =
      g.values(g.add_node(BatchStandardise{epsilon_of(node)},
                          {widened(inputs[0]), widened(inputs[1]), widened(inputs[2])}));
  const double momentum = node.get("momentum", 0.9);
  const auto blend = [&](auto old, auto now) { return momentum * old + (1 - momentum) * now; };
  // Older opsets have a fifth output, on whose meaning engines disagree.
  return {batch[0], formula(blend, node.input(3), batch[1]),
          formula(blend, node.input(4), batch[2]), cast(batch[1], node.input(0).dtype())};
}

/// With statistics for each element of a sample, rather than for each channel.
Values batch_norm_by_element(NodeImport& node) {
  node.ignore("momentum");
  const Graph::Scope scope = node.scope();
  const float epsilon = epsilon_of(node);
  const auto body = [&](auto x, auto scale, auto bias, auto mean, auto variance) {
    return (x - mean) / math::sqrt(variance + epsilon) * scale + bias;
  };
  return {formula(body, node.input(0), node.input(1), node.input(2), node.input(3), node.input(4))};
}

Values batch_norm(NodeImport& node) {
  // Before opset 14, asking for any of the statistics is what selects training.
  bool trains = node.opset() >= 14 && node.get("training_mode", false);
  for (int i = 1; node.opset() < 14 && i < node.output_count(); ++i) {
    trains = trains || node.has_output(i);
  }
  if (!trains && !node.get("spatial", true)) return batch_norm_by_element(node);

  const AnyValue x = node.input(0);
  Values inputs = in_common_type({x, node.input(1), node.input(2), node.input(3), node.input(4)});
  // A vector is a batch with one channel. A last axis of size 1 gives it that, and does no harm if
  // x turns out to have more axes.
  const bool may_be_vector = !x.shape().has_rank() || x.shape().rank() == 1;
  if (may_be_vector) inputs[0] = node.apply(Unsqueeze{{-1}}, {inputs[0]});
  Values outputs = trains ? batch_norm_in_training(node, inputs)
                          : node.emit(BatchNorm{}, inputs, {{"epsilon"}, {"momentum"}});
  if (may_be_vector) outputs[0] = node.apply(Squeeze{{-1}}, {outputs[0]});
  if (x.type().dtype) outputs[0] = cast(outputs[0], x.dtype());
  return outputs;
}

Values instance_norm(NodeImport& node) { return convert_directly(InstanceNorm{}, node); }

Values group_norm(NodeImport& node) {
  stash_type(node);
  return node.emit(GroupNorm{}, node.inputs(3), {{"epsilon"}, {"groups", "num_groups"}});
}

Standardise standardise(NodeImport& node, bool centre) {
  return {epsilon_of(node), node.get<std::int64_t>("axis", -1), true, centre};
}

Values layer_norm(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  const AnyValue x = node.input(0);
  const Values y =
      layer_normalised(standardise(node, true), x, node.input(1), node.optional_input(2));
  return {cast(y[0], x.dtype()), cast(y[1], stash_type(node)), cast(y[2], stash_type(node))};
}

Values rms_norm(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  const AnyValue scale = node.input(1);
  const Values y = layer_normalised(standardise(node, false), node.input(0), scale, {});
  return {cast(y[0], scale.dtype()), cast(y[2], stash_type(node))};
}

Values lp_norm(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  Graph& g = node.graph();
  const auto p = node.get<std::int64_t>("p", 2);
  require(p == 1 || p == 2, "p must be 1 or 2, got ", p);
  const AnyValue x = node.input(0);
  const auto power = [&](auto x) { return p == 1 ? math::abs(x) : x * x; };
  const AnyValue total =
      g.add(ReduceSum{{node.get<std::int64_t>("axis", -1)}}, formula(power, widened(x)));
  // Zeros stay zeros.
  const auto norm = [&](auto total) {
    const auto safe = math::where(total == 0, 1, total);
    return p == 1 ? safe : math::sqrt(safe);
  };
  return {formula(std::divides{}, x, formula(norm, total))};
}

Values mean_variance_norm(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  Graph& g = node.graph();
  const ReduceMean mean{Ints::from(node.get<std::vector<std::int64_t>>("axes", {0, 2, 3}))};
  const AnyValue x = widened(node.input(0));
  const AnyValue centred = x - g.add(mean, x);
  const AnyValue deviation = g.add(Sqrt{}, g.add(mean, centred * centred));
  return {cast(centred / (deviation + node.get("epsilon", 1e-9)), node.input(0).dtype())};
}

Values dropout(NodeImport& node) {
  node.ignore("seed");
  const AnyValue training = node.optional_input(2);
  const Tensor* flag = constant_of(training);
  if (training && (flag == nullptr || flag->to_vector<bool>() != std::vector{false})) {
    const auto scalar = [&](const AnyValue& x) {
      return cast(node.apply(Reshape{}, {x}), DType::f64);
    };
    const AnyValue ratio = node.optional_input(1);
    return dropped_at_random(node, ratio ? scalar(training) * scalar(ratio) : scalar(training) / 2);
  }
  Dropout op;
  // Only training needs it, so one that is computed may go unread.
  const Tensor* ratio = constant_of(node.optional_input(1));
  if (ratio != nullptr && ratio->size() == 1) op.ratio = ratio->to_vector<float>()[0];
  Values outputs = node.emit(op, node.inputs(1), {{"ratio"}});
  // The mask was not boolean then.
  if (node.opset() < 10) outputs.pop_back();
  return outputs;
}

template <class D>
Values softmax(NodeImport& node) {
  const bool is_old = node.opset() < 13;
  return node.emit(D{.axis = is_old ? 1 : -1, .flatten = is_old}, node.inputs(1), {{"axis"}});
}

}  // namespace

std::vector<Mapping> normalisation() {
  return {{"BatchNormalization", batch_norm, 7},
          {"InstanceNormalization", instance_norm, 6},
          {"GroupNormalization", group_norm, 18},
          // ONNX Runtime writes these two into the default domain, at any opset.
          {"LayerNormalization", layer_norm},
          {"SimplifiedLayerNormalization", rms_norm},
          {"RMSNormalization", rms_norm, 23},
          {"LpNormalization", lp_norm},
          {"MeanVarianceNormalization", mean_variance_norm, 9},
          direct<LRN>(),
          {"Dropout", dropout, 7},
          {"Softmax", softmax<Softmax>},
          {"LogSoftmax", softmax<LogSoftmax>},
          {"Hardmax", softmax<Hardmax>}};
}

}  // namespace tenon::detail::onnx
