/// The MXNet operators that combine elements: reductions, normalisations, products and recurrences.

#include <tenon/io/mxnet.hpp>

#include "io/mxnet/node.hpp"

namespace tenon::detail::mxnet {
namespace {

using namespace ops;

template <class D>
Values reduce(NodeImport& node) {
  const AnyValue x = node.input(0);
  const D op{node.list("axis"), node.flag("keepdims")};
  const bool excludes = node.flag("exclude") && !op.axes.empty();
  const AnyValue y = excludes ? reduce_all_but(node, op, x, op.axes) : node.apply(op, {x});
  if (op.keep_dims || excludes) return {y};
  return {op.axes.empty() ? node.apply(Reshape{{1}}, {y}) : node.at_least_vector(y)};
}

/// MXNet gives positions in the type of the values.
template <class D>
Values position(NodeImport& node) {
  const AnyValue x = node.input(0);
  const bool keep_dims = node.flag("keepdims");
  if (const auto axis = node.find<std::int64_t>("axis")) {
    const AnyValue y = node.cast(node.apply(D{*axis, keep_dims}, {x}), x.dtype());
    return {keep_dims ? y : node.at_least_vector(y)};
  }
  const AnyValue flat = node.cast(node.apply(D{}, {node.apply(Reshape{{-1}}, {x})}), x.dtype());
  if (!keep_dims) return {flat};
  // Only the shape of this maximum is read, which has a 1 for each axis of x.
  const AnyValue ones = node.apply(ShapeOf{}, {node.apply(ReduceMax{}, {x})});
  return node.emit(Op(Reshape{}).deferring("shape"), {flat, ones});
}

Values batch_norm(NodeImport& node) {
  node.ignore({"output_mean_var", "min_calib_range", "max_calib_range"});
  Values inputs = node.inputs(5);
  // Half-precision models keep the parameters in f32, and a variance may not fit in less.
  const DType dtype = inputs[0].dtype();
  const DType wide = std::ranges::max(inputs, {}, &AnyValue::dtype).dtype();
  for (AnyValue& input : inputs) input = node.cast(input, wide);
  // A power of 0 is 1 whatever is stored, and lets inference find the shape of the variable.
  if (node.flag("fix_gamma", true))
    inputs[1] = node.apply(Pow{}, {inputs[1], as_value(0, inputs[1])});
  const BatchNorm op{node.real("eps", 1e-3F), node.integer("axis", 1), node.real("momentum", 0.9F),
                     node.flag("use_global_stats")};
  return {node.cast(node.apply(op, inputs), dtype)};
}

Values sync_batch_norm(NodeImport& node) {
  node.ignore({"ndev", "key"});
  return batch_norm(node);
}

Values instance_norm(NodeImport& node) {
  return node.emit(InstanceNorm{node.real("eps", 1e-3F)}, node.inputs(3));
}

Values layer_norm(NodeImport& node) {
  node.ignore({"output_mean_var"});
  return node.emit(LayerNorm{node.real("eps", 1e-5F), node.integer("axis", -1)}, node.inputs(3));
}

Values l2_normalise(NodeImport& node) {
  const std::string_view mode = node.choice("mode", {"instance", "channel", "spatial"});
  const L2Normalise op{node.real("eps", 1e-10F), mode == "spatial" ? 2 : 1, mode != "channel"};
  return node.emit(op, node.inputs(1));
}

Values dropout(NodeImport& node) {
  node.ignore({"axes"});
  node.choice("mode", {"training"});
  return {node.apply(Dropout{node.real("p", 0.5F)}, node.inputs(1))};
}

Values lrn(NodeImport& node) {
  const LRN op{node.required<std::int64_t>("nsize"), node.real("alpha", 1e-4F),
               node.real("beta", 0.75F), node.real("knorm", 2)};
  return node.emit(op, node.inputs(1));
}

template <class D>
Values softmax(NodeImport& node) {
  if (node.flag("use_length")) throw Unsupported("use_length is not supported");
  AnyValue x = node.input(0);
  const DType dtype = node.dtype("dtype").value_or(x.dtype());
  // A narrower type rounds only the result.
  x = node.cast(x, std::max(x.dtype(), dtype));
  if (const float temperature = node.real("temperature", 1); temperature != 1) x = x / temperature;
  return {node.cast(node.apply(D{node.integer("axis", -1)}, {x}), dtype)};
}

Values softmax_activation(NodeImport& node) {
  const bool over_channels = node.choice("mode", {"instance", "channel"}) == "channel";
  return node.emit(Softmax{over_channels ? 1 : -1}, node.inputs(1));
}

Values softmax_output(NodeImport& node) {
  node.ignore(
      {"grad_scale", "ignore_label", "use_ignore", "normalization", "out_grad", "smooth_alpha"});
  const bool over_last_axis = node.flag("preserve_shape");
  if (node.flag("multi_output")) return node.emit(Softmax{1}, node.inputs(1));
  return node.emit(over_last_axis ? Softmax{-1} : Softmax{1, true}, node.inputs(1));
}

Values fully_connected(NodeImport& node) {
  const Dense op{.units = node.required<std::int64_t>("num_hidden"),
                 .has_bias = !node.flag("no_bias"),
                 .flatten = node.flag("flatten", true)};
  return node.emit(op, node.inputs(op.has_bias ? 3 : 2));
}

Values batch_dot(NodeImport& node) {
  node.ignore({"forward_stype"});
  return node.emit(MatMul{node.flag("transpose_a"), node.flag("transpose_b")}, node.inputs(2));
}

Values dot(NodeImport& node) {
  for (const int i : {0, 1}) {
    const Shape& shape = node.input(i).shape();
    if (shape.has_rank() && shape.rank() != 2) throw Unsupported("only matrices are supported");
    node.input(i, Shape::of_rank(2));
  }
  return batch_dot(node);
}

/// A state of zeros is left out, so that its batch can be any.
AnyValue initial_state(NodeImport& node, int i) {
  const AnyValue state = node.input(i);
  const Node& made = state.node();
  const Node& source = made.op.is<Expand>() ? node.graph()[made.inputs[0].node] : made;
  const auto* constant = source.op.as<Constant>();
  const bool is_zero =
      constant != nullptr && constant->value == Tensor(state.dtype(), constant->value.shape());
  return is_zero ? AnyValue() : state;
}

Values rnn(NodeImport& node) {
  node.ignore({"p", "lstm_state_clip_nan"});
  for (const std::string_view key :
       {"projection_size", "lstm_state_clip_min", "lstm_state_clip_max"}) {
    if (node.find<std::string>(key)) throw Unsupported(concat(key, " is not supported"));
  }
  if (node.flag("use_sequence_length")) throw Unsupported("use_sequence_length is not supported");
  std::string_view cell = node.choice("mode", {"lstm", "gru", "rnn_relu", "rnn_tanh"});
  if (cell.starts_with("rnn_")) cell.remove_prefix(4);
  const RecurrentStack op{.units = node.required<std::int64_t>("state_size"),
                          .layers = node.required<std::int64_t>("num_layers"),
                          .bidirectional = node.flag("bidirectional")};
  Values outputs = node.emit(Op(op).with("cell", std::string(cell)),
                             {node.input(0), node.input(1), initial_state(node, 2),
                              cell == "lstm" ? initial_state(node, 3) : AnyValue()});
  if (!node.flag("state_outputs")) outputs.resize(1);
  return outputs;
}

}  // namespace

AnyValue reduce_all_but(NodeImport& node, const Op& reduction, AnyValue x, const Ints& kept) {
  if (x.shape().has_rank()) {
    const Ints skipped = resolve_axes(x.shape(), kept);
    std::vector<std::int64_t> axes;
    for (const std::int64_t axis : iota(x.shape().rank())) {
      if (!skipped.contains(axis)) axes.push_back(axis);
    }
    return axes.empty() ? x : node.apply(reduction.with("axes", axes), {x});
  }

  // The graph computes the axes, once the rank is known. An empty list would mean all axes, so x
  // gets a new first one that is always on the list.
  x = node.apply(Unsqueeze{{0}}, {x});
  std::vector<std::int64_t> shifted;
  for (const std::int64_t axis : kept) shifted.push_back(axis < 0 ? axis : checked_add(axis, 1));
  Graph& g = node.graph();
  const AnyValue all = node.apply(ShapeOf{}, {x}) >= 0;
  const AnyValue is_reduced =
      node.apply(ScatterElements{}, {all, g.constant(Tensor(DType::boolean, {kept.size()})),
                                     g.constant(Tensor::of({kept.size()}, shifted))});
  const AnyValue y =
      node.apply(reduction.deferring("axes"), {x, node.apply(NonZero{}, {is_reduced})});
  return std::get<bool>(reduction.attribute("keep_dims")) ? node.apply(Squeeze{{0}}, {y}) : y;
}

std::vector<Mapping> reduction() {
  return {{"sum", reduce<ReduceSum>},  {"mean", reduce<ReduceMean>}, {"prod", reduce<ReduceProd>},
          {"min", reduce<ReduceMin>},  {"max", reduce<ReduceMax>},   {"argmin", position<ArgMin>},
          {"argmax", position<ArgMax>}};
}

std::vector<Mapping> normalisation() {
  const InputNames with_statistics{"data", "gamma", "beta", "moving_mean", "moving_var"};
  return {{"BatchNorm", batch_norm, with_statistics},
          {"_contrib_SyncBatchNorm", sync_batch_norm, with_statistics},
          {"InstanceNorm", instance_norm, {"data", "gamma", "beta"}},
          {"LayerNorm", layer_norm, {"data", "gamma", "beta"}},
          {"L2Normalization", l2_normalise},
          {"LRN", lrn},
          {"Dropout", dropout},
          {"softmax", softmax<Softmax>},
          {"log_softmax", softmax<LogSoftmax>},
          {"SoftmaxActivation", softmax_activation},
          {"SoftmaxOutput", softmax_output, {"data", "label"}}};
}

std::vector<Mapping> linear() {
  return {{"FullyConnected", fully_connected, {"data", "weight", "bias"}},
          {"dot", dot},
          {"batch_dot", batch_dot}};
}

std::vector<Mapping> recurrence() {
  return {{"RNN", rnn, {"data", "parameters", "state", "state_cell"}}};
}

}  // namespace tenon::detail::mxnet
