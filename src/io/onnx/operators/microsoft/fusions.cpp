/// The operators of `com.microsoft` that ONNX Runtime's optimiser fuses in convolutional networks
/// and diffusion models. Each loads as its parts, which Tenon fuses again by itself.

#include <tenon/io/onnx.hpp>

#include "io/onnx/operators/microsoft/parts.hpp"
#include "io/onnx/operators/quantisation.hpp"
#include "op/attributes.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;
using Values = NodeImport::Values;

/// The attribute `activation` names one of ONNX's operators, whose own attributes come as a list.
AnyValue with_activation(NodeImport& node, const AnyValue& x,
                         const std::vector<double>& parameters) {
  const auto name = node.get<std::string>("activation", "");
  const auto parameter = [&](std::size_t i) {
    require(i < parameters.size(), "the activation ", name, " needs more parameters");
    return parameters[i];
  };
  if (name.empty()) return x;
  for (Op op : std::initializer_list<Op>{Relu{}, LeakyRelu{}, Elu{}, Selu{}, Clip{}, Sigmoid{},
                                         HardSigmoid{}, HardSwish{}, Tanh{}, Softplus{}}) {
    if (op.name() != name) continue;
    for (std::size_t i = 0; const std::string_view attribute : op.attribute_names()) {
      if (i < parameters.size()) op = op.with(attribute, parameters[i++]);
    }
    return node.apply(op, {x});
  }
  if (name == "Softsign") return formula([](auto x) { return x / (1 + math::abs(x)); }, x);
  if (name == "ThresholdedRelu")
    return formula([&](auto x) { return math::where(x > parameter(0), x, 0); }, x);
  throw Unsupported(concat("the activation ", in_quotes(name), " is not supported"));
}

Values fused_conv(NodeImport& node) {
  AnyValue y = node.apply(convolution_of(node), node.inputs(3));
  if (const AnyValue residual = node.optional_input(3)) y = node.apply(Add{}, {y, residual});
  return {with_activation(node, y, node.get<std::vector<double>>("activation_params", {}))};
}

Values fused_gemm(NodeImport& node) {
  std::vector<double> parameters;
  for (const char* name : {"activation_alpha", "activation_beta", "activation_gamma"}) {
    if (node.find(name)) parameters.push_back(node.get(name, 0.0));
  }
  node.ignore("activation");
  const Values y =
      node.emit(Gemm{}, node.inputs(3),
                {{"alpha"}, {"beta"}, {"transpose_a", "transA"}, {"transpose_b", "transB"}});
  return {with_activation(node, y[0], parameters)};
}

Values channels_last_conv(NodeImport& node) {
  return node.emit(convolution_of(node).with("channels", std::string("last")), node.inputs(3));
}

Values gemm_fast_gelu(NodeImport& node) {
  AnyValue y = node.apply(MatMul{}, {node.input(0), node.input(1)});
  if (const AnyValue bias = node.optional_input(2)) y = node.apply(Add{}, {y, bias});
  return node.emit(Gelu{Gelu::Approximation::tanh}, {y});
}

Values bias_add(NodeImport& node) {
  return node.emit(Add{}, {node.apply(Add{}, {node.input(0), node.input(1)}), node.input(2)});
}

Values bias_split_gelu(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  Graph& g = node.graph();
  const Values halves = g.values(g.add_node(Split{-1}, {node.input(0) + node.input(1)}));
  return {halves[0] * g.add(Gelu{}, halves[1])};
}

/// Both inputs are read as rows that start at `axis`. With fewer rows of bias, each serves either a
/// run of neighbouring rows or every so many.
Values bias_softmax(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  Graph& g = node.graph();
  const bool serves_neighbours = node.get("is_inner_broadcast", false);
  const AnyValue rows = g.add(Flatten{node.get<std::int64_t>("axis", 1)}, node.input(0));
  const AnyValue rest = size_of_one(g, -1);
  const AnyValue width = size_along(rows, 1);
  const AnyValue bias = reshaped_to(node.input(1), {rest, width});
  const AnyValue count = size_along(bias, 0);
  const AnyValue sum = serves_neighbours
                           ? reshaped_to(rows, {count, rest, width}) + g.add(Unsqueeze{{1}}, bias)
                           : reshaped_to(rows, {rest, count, width}) + bias;
  return {reshaped_like(g.add(Softmax{}, sum), node.input(0))};
}

AnyValue group_normalised(NodeImport& node, const AnyValue& x) {
  Graph& g = node.graph();
  const bool is_last = node.get("channels_last", true);
  const auto swapped = [&](const AnyValue& image) -> AnyValue {
    return is_last ? g.add(SwapAxes{1, -1}, image) : image;
  };
  const Op norm = Op(GroupNorm{static_cast<float>(node.get("epsilon", 1e-5))})
                      .with("groups", node.get<std::int64_t>("groups", 1));
  const AnyValue wide = widened(x);
  const AnyValue y = swapped(node.apply(
      norm, {swapped(wide), cast(node.input(1), wide.dtype()), cast(node.input(2), wide.dtype())}));
  return cast(node.get("activation", false) ? silu_of(y) : y, node.input(0).dtype());
}

Values activated_group_norm(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  return {group_normalised(node, node.input(0))};
}

Values skip_group_norm(NodeImport& node) {
  node.support_only("channels_last", true);
  const Graph::Scope scope = node.scope();
  Graph& g = node.graph();
  const AnyValue x = node.input(0);
  // As [batch, pixels, channels], where the skip may have one pixel.
  const auto by_pixel = [&](const AnyValue& image) {
    return reshaped_to(widened(image), {size_along(x, 0), size_of_one(g, -1), size_along(x, -1)});
  };
  AnyValue sum = by_pixel(x) + by_pixel(node.input(3));
  if (const AnyValue bias = node.optional_input(4)) sum = sum + widened(bias);
  return {reshaped_like(group_normalised(node, sum), x), reshaped_like(cast(sum, x.dtype()), x)};
}

}  // namespace

std::vector<Mapping> microsoft_fusions() {
  return {{"com.microsoft.FusedConv", fused_conv},
          {"com.microsoft.FusedGemm", fused_gemm},
          {"com.microsoft.NhwcConv", channels_last_conv},
          {"com.microsoft.GemmFastGelu", gemm_fast_gelu},
          {"com.microsoft.BiasAdd", bias_add},
          {"com.microsoft.BiasSplitGelu", bias_split_gelu},
          {"com.microsoft.BiasSoftmax", bias_softmax},
          {"com.microsoft.GroupNorm", activated_group_norm},
          {"com.microsoft.SkipGroupNorm", skip_group_norm}};
}

}  // namespace tenon::detail::onnx
