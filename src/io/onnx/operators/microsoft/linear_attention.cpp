/// The layers of hybrid language models such as Qwen3.5 and Mamba, whose state has a fixed size:
/// linear attention, the causal convolution before it, and the gates around it. Half types are
/// computed in f32.

#include <tenon/io/onnx.hpp>

#include "io/onnx/operators/microsoft/parts.hpp"
#include "io/onnx/operators/normalisation.hpp"
#include "op/attributes.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;
using Values = NodeImport::Values;

/// [batch, steps, `own` heads times size] as [batch, steps, `heads`, rows, size]. With more heads
/// of its own, neighbours become rows. With fewer, each is repeated.
AnyValue by_state_heads(const AnyValue& x, std::int64_t own, std::int64_t heads) {
  require(own % heads == 0 || heads % own == 0, own, " heads do not suit a state of ", heads);
  Graph& g = x.graph();
  const AnyValue split = g.add(Regroup{{0, 0, -4, own, -1}}, widened(x));
  if (own >= heads) return g.add(Regroup{{0, 0, -4, heads, own / heads, 0}}, split);
  const AnyValue sources = counting(g, {heads}) / (heads / own);
  return g.add(Unsqueeze{{3}}, g.add(Gather{2}, split, sources));
}

/// ONNX Runtime lets the keys have fewer heads than the state, which only their width tells.
std::int64_t heads_of_keys(NodeImport& node, std::int64_t query_heads, std::int64_t stated) {
  const auto width = [&](int i) {
    const Shape& shape = node.input(i).shape();
    return shape.has_rank() && shape[-1].known() ? shape[-1].size() : 0;
  };
  const std::int64_t size = width(0) / query_heads;
  return size > 0 && width(1) >= size ? width(1) / size : stated;
}

Values linear_attention_layer(NodeImport& node) {
  node.ignore("chunk_size");
  node.support_only("state_window", std::int64_t{0});
  const auto rule = node.get<std::string>("update_rule", "gated_delta");
  const auto query_heads = node.get<std::int64_t>("q_num_heads", 0);
  const auto key_heads = node.get<std::int64_t>("kv_num_heads", 0);
  const auto heads = std::max(node.get<std::int64_t>("v_num_heads", 0), key_heads);
  const double scale = node.get("scale", 0.0);
  node.inputs(6);
  node.check_all_read();
  const bool decays = rule == "gated" || rule == "gated_delta";
  const bool corrects = rule == "delta" || rule == "gated_delta";
  require(decays || corrects || rule == "linear", "update_rule cannot be ", in_quotes(rule));
  require(query_heads > 0 && key_heads > 0, "it needs q_num_heads and kv_num_heads");

  const Graph::Scope scope = node.scope();
  Graph& g = node.graph();
  const auto by_heads = [&](int input, std::int64_t own) -> AnyValue {
    return g.add(Squeeze{{3}}, by_state_heads(node.input(input), own, heads));
  };
  const AnyValue keys = by_heads(1, heads_of_keys(node, query_heads, key_heads));
  const AnyValue past = node.optional_input(3);
  Values outputs =
      g.values(g.add_node(LinearAttention{.stacks_states = node.has_output(2)},
                          {by_state_heads(node.input(0), query_heads, heads), keys,
                           by_heads(2, heads), past ? widened(past) : past,
                           decays ? AnyValue(g.add(Exp{}, by_heads(4, heads))) : AnyValue(),
                           corrects ? widened(node.input(5)) : AnyValue()}));

  const AnyValue y = g.add(Regroup{{0, 0, -3}}, g.add(Regroup{{0, 0, -3, 0}}, outputs[0]));
  outputs[0] = scale != 0 ? y * scale : y / g.add(Sqrt{}, cast(size_along(keys, -1), y.dtype()));
  for (std::size_t i = 0; i < outputs.size(); ++i)
    outputs[i] = cast(outputs[i], (i > 0 && past ? past : node.input(0)).dtype());
  return outputs;
}

/// A depthwise convolution over the past and the input. The state is the steps that the next input
/// will need.
Values causal_conv(NodeImport& node) {
  node.support_only("ndim", std::int64_t{1});
  node.support_only("state_window", std::int64_t{0});
  const auto activation = node.get<std::string>("activation", "none");
  require(activation == "none" || activation == "silu" || activation == "swish",
          "activation cannot be ", in_quotes(activation));
  const auto dilation = node.get<std::int64_t>("dilation", 1);
  const bool is_last = node.get("channels_last", false);

  const Graph::Scope scope = node.scope();
  Graph& g = node.graph();
  const auto swapped = [&](const AnyValue& x) -> AnyValue {
    return is_last ? g.add(Transpose{{0, 2, 1}}, x) : x;
  };
  const AnyValue x = swapped(node.input(0));
  const AnyValue weights = widened(node.input(1));
  const AnyValue bias = node.optional_input(2);
  const AnyValue past = node.optional_input(3);
  node.check_all_read();
  const AnyValue pads =
      g.add(Concat{}, Values{(size_along(weights, 2) - 1) * dilation, size_of_one(g, 0)});
  const AnyValue all = past ? AnyValue(g.add(Concat{2}, swapped(past), x))
                            : add_deferring(Pad{.axes = {2}}, "pads", {x, {}, pads});
  const AnyValue y =
      add_deferring(Conv{.dilations = {dilation}}, "groups",
                    {widened(all), weights, bias ? widened(bias) : bias, size_along(weights, 0)});
  g.refine(y.entry(), {{}, x.shape()});
  const Slice to_end{.ends = {std::numeric_limits<std::int64_t>::max()}, .axes = {2}};
  return {swapped(cast(activation == "none" ? y : silu_of(y), x.dtype())),
          swapped(add_deferring(to_end, "starts", {all, size_along(x, 2)}))};
}

Values linear_attention_gate(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  Graph& g = node.graph();
  const AnyValue a = node.input(0);
  const AnyValue step = g.add(Softplus{}, widened(a) + widened(node.input(1)));
  Values outputs{cast(widened(node.input(2)) * step, a.dtype())};
  if (const AnyValue b = node.optional_input(3)) outputs.push_back(g.add(Sigmoid{}, b));
  return outputs;
}

/// The last axis holds several rows of the scale's length, which are normalised apart.
Values gated_rms_norm(NodeImport& node) {
  const auto activation = node.get<std::string>("activation", "silu");
  require(activation == "sigmoid" || activation == "silu" || activation == "swish",
          "activation cannot be ", in_quotes(activation));
  const Graph::Scope scope = node.scope();
  Graph& g = node.graph();
  const AnyValue x = node.input(0);
  const AnyValue scale = node.input(1);
  const Standardise norm{.epsilon = static_cast<float>(node.get("epsilon", 1e-5)), .centre = false};
  const AnyValue rows = reshaped_to(x, {size_of_one(g, -1), size_along(scale, 0)});
  const AnyValue y = reshaped_like(layer_normalised(norm, rows, scale, {})[0], x);
  const AnyValue gate = widened(node.input(2));
  const AnyValue share = activation == "sigmoid" ? AnyValue(g.add(Sigmoid{}, gate)) : silu_of(gate);
  return {cast(y * share, x.dtype())};
}

Values gated_add(NodeImport& node) {
  return node.emit(Add{}, {node.input(0), node.apply(Mul{}, {node.input(1), node.input(2)})});
}

}  // namespace

std::vector<Mapping> linear_attention() {
  return {{"LinearAttention", linear_attention_layer, 27},
          {"CausalConvWithState", causal_conv, 27},
          {"com.microsoft.LinearAttention", linear_attention_layer},
          {"com.microsoft.CausalConvWithState", causal_conv},
          {"com.microsoft.LinearAttentionGate", linear_attention_gate},
          {"com.microsoft.GatedRMSNorm", gated_rms_norm},
          {"com.microsoft.GatedAdd", gated_add}};
}

}  // namespace tenon::detail::onnx
