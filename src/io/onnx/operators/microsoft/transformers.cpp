/// The activations, products and normalisations that ONNX Runtime's optimiser fuses in
/// transformers. Each computes half types in f32 from its first step to its last.

#include <tenon/io/onnx.hpp>

#include "io/onnx/operators/attention.hpp"
#include "io/onnx/operators/normalisation.hpp"
#include "ops/elementwise/formula.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;
using Values = NodeImport::Values;

AnyValue plus_optional(const AnyValue& x, const AnyValue& term) {
  return term ? widened(x) + widened(term) : x;
}

template <Gelu::Approximation Approximation>
Values gelu(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  const AnyValue x = plus_optional(node.input(0), node.optional_input(1));
  return {cast(node.graph().add(Gelu{Approximation}, x), node.input(0).dtype())};
}

Values quick_gelu(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  const AnyValue x = widened(node.input(0));
  const AnyValue gate = node.graph().add(Sigmoid{}, x * node.get("alpha", 1.702));
  return {cast(x * gate, node.input(0).dtype())};
}

/// With transA and a vector for B, ONNX Runtime gives A the transposed shape but not the transposed
/// elements. That form is refused: now if the rank of B is known, and otherwise once it is.
AnyValue refusing_vector(NodeImport& node, const AnyValue& b) {
  if (!b.shape().has_rank()) return node.apply(SwapAxes{-2, -2}, {b});
  if (b.shape().rank() == 1) throw Unsupported("transA is not supported if B is a vector");
  return b;
}

Values fused_matmul(NodeImport& node) {
  const double alpha = node.get("alpha", 1.0);
  const auto operand = [&](int i, std::string_view batch_flag) {
    const AnyValue x = alpha == 1 ? node.input(i) : widened(node.input(i));
    if (!node.get(batch_flag, false)) return x;
    // [rows, batch..., columns] becomes [batch..., rows, columns], whatever the rank.
    const AnyValue spaced = node.apply(Unsqueeze{{-2}}, {x});
    return node.apply(Squeeze{{0}}, {node.apply(SwapAxes{0, -2}, {spaced})});
  };
  const AnyValue a = operand(0, "transBatchA");
  AnyValue b = operand(1, "transBatchB");
  if (node.get("transA", false)) b = refusing_vector(node, b);
  const AnyValue y =
      node.emit(MatMul{}, {a, b}, {{"transpose_a", "transA"}, {"transpose_b", "transB"}})[0];
  return {alpha == 1 ? y : cast(y * alpha, node.input(0).dtype())};
}

Standardise standardise_last_axis(NodeImport& node, bool centre) {
  return {.epsilon = static_cast<float>(node.get("epsilon", 1e-12)), .centre = centre};
}

/// The simplified form subtracts no mean and has no `beta`, so its bias comes one input earlier.
template <bool Centre>
Values skip_layer_norm(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  const DType dtype = node.input(0).dtype();
  const AnyValue sum = plus_optional(widened(node.input(0)) + widened(node.input(1)),
                                     node.optional_input(Centre ? 4 : 3));
  const Values y = layer_normalised(standardise_last_axis(node, Centre), sum, node.input(2),
                                    Centre ? node.optional_input(3) : AnyValue());
  return {cast(y[0], dtype), cast(y[1], DType::f32), cast(y[2], DType::f32), cast(sum, dtype)};
}

/// The rows of an embedding table. Gather would count a negative id from the end, so such an id is
/// replaced by one that it refuses.
AnyValue embedded(const AnyValue& table, const AnyValue& ids) {
  const auto not_wrapping = [](auto id) {
    return math::where(id < 0, std::numeric_limits<std::int32_t>::max(), id);
  };
  return widened(table.graph().add(Gather{}, table, formula(not_wrapping, ids)));
}

Values embed_layer_norm(NodeImport& node) {
  node.ignore("mask_index_type");
  const Graph::Scope scope = node.scope();
  Graph& g = node.graph();
  const AnyValue words = node.input(0);
  // This stands in for the segments and for the mask, if they are left out.
  const AnyValue zeros = words * 0;
  AnyValue sum = embedded(node.input(2), words);
  if (const AnyValue positions = node.optional_input(8)) {
    sum = sum + embedded(node.input(3), positions);
  } else {
    sum = sum + widened(g.add(SliceLike{{0}}, node.input(3), g.add(Transpose{}, words)));
  }
  if (const AnyValue segments = node.optional_input(1); segments || node.optional_input(4)) {
    sum = sum + embedded(node.input(4), segments ? segments : zeros);
  }
  const Values y =
      layer_normalised(standardise_last_axis(node, true), sum, node.input(5), node.input(6));
  const AnyValue mask = node.optional_input(7);
  const AnyValue ones =
      mask ? formula([](auto m) { return math::where(m == 1, m, 0); }, mask) : zeros;
  const DType dtype = node.input(2).dtype();
  return {cast(y[0], dtype), g.add(ReduceSum{{1}, false}, ones), cast(sum, dtype)};
}

}  // namespace

std::vector<Mapping> microsoft() {
  using enum Gelu::Approximation;
  std::vector<Mapping> all = microsoft_attention();
  all.insert(all.end(), {{"com.microsoft.Gelu", gelu<none>},
                         {"com.microsoft.BiasGelu", gelu<none>},
                         {"com.microsoft.FastGelu", gelu<tanh>},
                         {"com.microsoft.QuickGelu", quick_gelu},
                         {"com.microsoft.FusedMatMul", fused_matmul},
                         {"com.microsoft.TransposeMatMul", fused_matmul},
                         {"com.microsoft.SkipLayerNormalization", skip_layer_norm<true>},
                         {"com.microsoft.SkipSimplifiedLayerNormalization", skip_layer_norm<false>},
                         {"com.microsoft.EmbedLayerNormalization", embed_layer_norm}});
  return all;
}

}  // namespace tenon::detail::onnx
