/// Mixtures of experts, and the gated activations that their layers use. Each token goes to a few
/// experts. The tokens are sorted by expert, so that each expert is one product on its own rows,
/// and one that nobody chose costs no arithmetic.

#include <tenon/io/onnx.hpp>

#include "io/onnx/operators/microsoft/parts.hpp"
#include "op/attributes.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;
using Values = NodeImport::Values;

using ExpertFunction = std::function<AnyValue(const AnyValue& rows, int expert)>;

/// From tokens [n, width] and choices [n, k], each chosen expert's result, as [n, k, its width].
AnyValue through_experts(const AnyValue& tokens, const AnyValue& choices, int experts,
                         const ExpertFunction& run) {
  Graph& g = tokens.graph();
  const AnyValue chosen = g.add(Reshape{{-1}}, cast(choices, DType::i64));
  const AnyValue order = g.add(ArgSort{}, chosen);
  const AnyValue is_its = g.add(Equal{}, counting(g, {experts, 1}), chosen);
  const AnyValue counts = g.add(ReduceSum{{1}, false}, cast(is_its, DType::i64));
  const AnyValue sorted = g.add(Gather{}, tokens, order / size_along(choices, 1));
  Values parts = g.values(g.add_node(Op(Split{0, experts}).deferring("sizes"), {sorted, counts}));
  for (int i = 0; i < experts; ++i) parts[i] = run(parts[i], i);
  const AnyValue places = reshaped_like(g.add(ArgSort{}, order), choices);
  return g.add(Gather{}, g.add(Concat{}, parts), places);
}

/// The graph has a branch for each expert, so the sizes of their weights must be known.
Ints sizes_of_experts(const AnyValue& weights) {
  if (!weights.shape().is_static()) throw Unsupported("the shape of its weights must be known");
  const Ints sizes = weights.shape().sizes();
  require(sizes.size() == 3 && sizes[0] > 0 && sizes[0] <= 1 << 16,
          "weights must be a stack of matrices, not ", weights.shape());
  return sizes;
}

/// One expert's part of a tensor, which may be empty.
AnyValue of_expert(const AnyValue& stack, int expert) {
  if (!stack) return {};
  Graph& g = stack.graph();
  return g.add(Squeeze{{0}}, g.add(Slice{{expert}, {expert + 1}}, stack));
}

ExpertFunction dense_experts(const AnyValue& weights, const AnyValue& bias, bool transposed) {
  return [=](const AnyValue& rows, int expert) -> AnyValue {
    const AnyValue y = rows.graph().add(MatMul{.transpose_b = transposed}, rows,
                                        widened(of_expert(weights, expert)));
    return bias ? y + widened(of_expert(bias, expert)) : y;
  };
}

/// The inputs from `first` on are the codes, their scales and a bias.
ExpertFunction quantised_experts(NodeImport& node, int first, int zero_points) {
  Graph& g = node.graph();
  const auto bits = node.get<std::int64_t>("expert_weight_bits", 4);
  if (bits != 2 && bits != 4 && bits != 8)
    throw Unsupported(concat("weights of ", bits, " bits are not supported"));
  AnyValue codes = node.input(first);
  AnyValue scales = widened(node.input(first + 1));
  const AnyValue bias = node.optional_input(first + 2);
  const AnyValue zeros = node.optional_input(zero_points);
  const Ints sizes = sizes_of_experts(codes);
  MatMulNBits product{sizes[2] * 8 / bits, sizes[1], bits, node.get<std::int64_t>("block_size", 0),
                      node.get<std::int64_t>("accuracy_level", 0) == 4 ? 4 : 0};
  if (product.block_size <= 0) {
    // There is one scale for each column, which all its blocks get.
    if (zeros) throw Unsupported("zero points are not supported without a block_size");
    product.block_size = 32;
    const std::int64_t blocks = ceil_div(product.depth, product.block_size);
    codes = g.add(Pad{{0, blocks * product.block_size * bits / 8 - sizes[2]}, {2}}, codes);
    scales = g.add(Expand{{sizes[0], sizes[1], blocks}},
                   g.add(Reshape{{sizes[0], sizes[1], 1}}, scales));
  }
  return [=, &node](const AnyValue& rows, int expert) {
    return node.apply(product, {rows,
                                of_expert(codes, expert),
                                of_expert(scales, expert),
                                of_expert(zeros, expert),
                                {},
                                bias ? widened(of_expert(bias, expert)) : bias});
  };
}

/// What an expert does between its two products.
class ExpertActivation {
 public:
  explicit ExpertActivation(NodeImport& node)
      : name_(node.get<std::string>("activation_type", "relu")),
        alpha_(node.get("activation_alpha", 1.0)),
        beta_(node.get("activation_beta", 0.0)),
        limit_(node.get("swiglu_limit", HUGE_VAL)),
        fusion_(node.get<std::int64_t>("swiglu_fusion", 0)) {
    node.support_only("swiglu_limit_after_activation", false);
    if (name_ == "swiglu" && fusion_ != 1 && fusion_ != 2)
      throw Unsupported("swiglu is supported only with a swiglu_fusion of 1 or 2");
  }

  AnyValue operator()(const AnyValue& x) const {
    Graph& g = x.graph();
    if (name_ == "identity") return x;
    if (name_ == "relu") return g.add(Relu{}, x);
    if (name_ == "gelu") return g.add(Gelu{Gelu::Approximation::tanh}, x);
    if (name_ == "silu") return silu_of(x);
    if (name_ != "swiglu")
      throw Unsupported(concat("the activation ", in_quotes(name_), " is not supported"));
    // The gates and the values alternate, or else are the two halves.
    const auto every_other = [&](std::int64_t first) -> AnyValue {
      return g.add(Slice{{first}, {std::numeric_limits<std::int64_t>::max()}, {1}, {2}}, x);
    };
    const Values parts =
        fusion_ == 1 ? Values{every_other(0), every_other(1)} : g.values(g.add_node(Split{1}, {x}));
    const auto gated = [&](auto gate, auto value) {
      const auto capped = math::min(gate, limit_);
      return capped * Sigmoid{}(alpha_ * capped) * (math::clamp(value, -limit_, limit_) + beta_);
    };
    return formula(gated, parts[0], parts[1]);
  }

 private:
  std::string name_;
  double alpha_;
  double beta_;
  double limit_;
  std::int64_t fusion_;
};

/// The sum of the results of each token's best experts, weighted by their `shares`.
Values mixture(NodeImport& node, const ExpertFunction& first, const ExpertFunction& second,
               const AnyValue& shares, bool normalises) {
  node.support_only("use_sparse_mixer", false);
  const ExpertActivation activation(node);
  const Op best = Op(TopK{}).with("k", node.get<std::int64_t>("k", 1));
  Graph& g = node.graph();
  const AnyValue x = node.input(0);
  const AnyValue scores = widened(node.input(1));
  node.check_all_read();
  const AnyValue choices = g.value({g.add_node(best, {scores}), 1});
  AnyValue weights = g.add(GatherElements{1}, shares, choices);
  if (normalises) weights = weights / g.add(ReduceSum{{1}}, weights);
  const AnyValue results = through_experts(
      g.add(Flatten{-1}, widened(x)), choices, static_cast<int>(sizes_of_experts(node.input(2))[0]),
      [&](const AnyValue& rows, int i) { return second(activation(first(rows, i)), i); });
  const AnyValue y = g.add(ReduceSum{{1}, false}, results * g.add(Unsqueeze{{2}}, weights));
  return {reshaped_like(cast(y, x.dtype()), x)};
}

AnyValue routing_probabilities(NodeImport& node) {
  return node.graph().add(Softmax{}, widened(node.input(1)));
}

Values dense_mixture(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  return mixture(node, dense_experts(node.input(2), node.optional_input(3), true),
                 dense_experts(node.input(4), node.optional_input(5), true),
                 routing_probabilities(node), node.get("normalize_routing_weights", false));
}

Values quantised_mixture(NodeImport& node) {
  node.support_only("quant_type", std::string("int"));
  // The other layouts are those of a GPU's kernels.
  if (node.get<std::int64_t>("weights_prepacked", 0) > 0)
    node.support_only("weights_prepacked", std::int64_t{0});
  const Graph::Scope scope = node.scope();
  const ExpertFunction first = quantised_experts(node, 2, 11);
  const ExpertFunction second = quantised_experts(node, 5, 12);
  const bool normalises = node.get("normalize_routing_weights", false);
  const AnyValue given = node.optional_input(14);
  // ONNX Runtime always normalises the probabilities here, unlike in MoE.
  return mixture(node, first, second, given ? widened(given) : routing_probabilities(node),
                 normalises || !given);
}

Values grouped_matmul(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  const AnyValue x = node.input(0);
  const AnyValue choices = node.input(2);
  const ExpertFunction product =
      dense_experts(node.input(1), node.optional_input(3), node.get("transB", false));
  node.check_all_read();
  const auto experts = static_cast<int>(sizes_of_experts(node.input(1))[0]);
  return {cast(through_experts(widened(x), choices, experts, product), x.dtype())};
}

Values swiglu(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  const AnyValue gate = silu_of(widened(node.input(0)), node.get("alpha", 1.0));
  return {cast(gate * widened(node.input(1)), node.input(0).dtype())};
}

Values geglu(NodeImport& node) {
  const Op gelu = Op(Gelu{}).with("approximate", node.get<std::string>("approximate", "none"));
  const AnyValue gate = node.apply(gelu, {widened(node.input(0))});
  return {cast(node.apply(Mul{}, {gate, widened(node.input(1))}), node.input(0).dtype())};
}

}  // namespace

std::vector<Mapping> experts() {
  return {{"com.microsoft.MoE", dense_mixture},
          {"com.microsoft.QMoE", quantised_mixture},
          {"GroupedMatMul", grouped_matmul, 29},
          {"SwiGLU", swiglu, 28},
          {"GeGLU", geglu, 29}};
}

}  // namespace tenon::detail::onnx
