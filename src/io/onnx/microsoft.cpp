/// The fused operators that ONNX Runtime's optimiser writes into transformers.

#include <tenon/io/onnx.hpp>

#include "io/onnx/attention.hpp"
#include "io/onnx/normalisation.hpp"
#include "ops/formula.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;
using Values = NodeImport::Values;
using Integers = std::vector<std::int64_t>;

AnyValue plus(NodeImport& node, const AnyValue& x, const AnyValue& optional) {
  return optional ? node.apply(Add{}, {x, optional}) : x;
}

template <Gelu::Approximation Approximation>
Values gelu(NodeImport& node) {
  return node.emit(Gelu{Approximation}, {plus(node, node.input(0), node.optional_input(1))});
}

Values quick_gelu(NodeImport& node) {
  const Graph::Scope scope = node.scope();
  const AnyValue x = widened(node.input(0));
  const AnyValue gate = node.graph().add(Sigmoid{}, x * node.get("alpha", 1.702));
  return {cast(x * gate, node.input(0).dtype())};
}

Values fused_matmul(NodeImport& node) {
  // With the flag, the first axis belongs after the batch.
  const auto operand = [&](int i, std::string_view flag) {
    const AnyValue x = node.input(i);
    if (!node.get(flag, false)) return x;
    if (!x.shape().has_rank()) throw Unsupported(concat(flag, " needs to know its input's rank"));
    const int last = x.shape().axis(-1);
    return node.apply(Transpose{iota(last).slice(1, last) + Ints{0, last}}, {x});
  };
  const double alpha = node.get("alpha", 1.0);
  const AnyValue y = node.emit(MatMul{}, {operand(0, "transBatchA"), operand(1, "transBatchB")},
                               {{"transpose_a", "transA"}, {"transpose_b", "transB"}})[0];
  return {alpha == 1 ? y : y * alpha};
}

Standardise standardise(NodeImport& node, bool centre) {
  return {.epsilon = static_cast<float>(node.get("epsilon", 1e-12)), .centre = centre};
}

/// The form that does not centre has no shift either.
template <bool Centre>
Values skip_layer_norm(NodeImport& node) {
  const AnyValue sum =
      plus(node, plus(node, node.input(0), node.input(1)), node.optional_input(Centre ? 4 : 3));
  const Graph::Scope scope = node.scope();
  const Values y = layer_normalised(standardise(node, Centre), sum, node.input(2),
                                    Centre ? node.optional_input(3) : AnyValue());
  return {cast(y[0], sum.dtype()), cast(y[1], DType::f32), cast(y[2], DType::f32), sum};
}

Values embed_layer_norm(NodeImport& node) {
  node.ignore("mask_index_type");
  const Graph::Scope scope = node.scope();
  Graph& g = node.graph();
  const AnyValue words = node.input(0);
  AnyValue sum = g.add(Gather{}, node.input(2), words);
  if (const AnyValue positions = node.optional_input(8)) {
    sum = sum + g.add(Gather{}, node.input(3), positions);
  } else {
    sum = sum + g.add(SliceLike{{0}}, node.input(3), g.add(Transpose{}, words));
  }
  if (const AnyValue segments = node.optional_input(1)) {
    sum = sum + g.add(Gather{}, node.input(4), segments);
  }
  const Values y = layer_normalised(standardise(node, true), sum, node.input(5), node.input(6));
  const AnyValue mask = node.optional_input(7);
  return {cast(y[0], sum.dtype()), g.add(ReduceSum{{1}, false}, mask ? mask : words * 0), sum};
}

Values rotary_embedding(NodeImport& node) {
  node.support_only("is_packed_batching", false);
  node.support_only("scale", 1.0);
  return emit_rotary_embedding(node, {node.input(0), node.input(2), node.input(3), node.input(1)});
}

/// The two operators below, once they have their queries, keys and values.
struct MultiHead {
  Values sequences;
  /// The length of each sequence, or 0 for each key that is padding.
  AnyValue padding;
  AnyValue bias;
  AnyValue past_keys{};
  AnyValue past_values{};

  Values emit(NodeImport& node) const {
    const double penalty = node.get("mask_filter_value", -10000.0);
    AnyValue mask = bias;
    AnyValue lengths;
    const int rank = padding && padding.shape().has_rank() ? padding.shape().rank() : 0;
    if (rank == 1) {
      lengths = cast(padding, DType::i64);
    } else if (rank == 2 || rank == 3) {
      const AnyValue kept = node.apply(Unsqueeze{rank == 2 ? Ints{1, 2} : Ints{1}}, {padding});
      const auto penalise = [&](auto kept) { return math::where(kept > 0, 0, penalty); };
      mask = plus(node, formula(penalise, cast(kept, sequences[0].dtype())), bias);
    } else if (padding) {
      throw Unsupported(concat("a mask of shape ", padding.shape(), " is not supported"));
    }
    return node.emit(
        Attention{.ahead = node.get("unidirectional", false) ? 0 : -1},
        {sequences[0], sequences[1], sequences[2], mask, past_keys, past_values, lengths},
        {{"heads", "num_heads"}, {"key_heads", "num_heads"}, {"scale"}});
  }
};

/// Cuts the last axis into a part each for queries, keys and values. Without sizes they are equal.
Values in_three(NodeImport& node, const AnyValue& x, const Integers& sizes) {
  require(sizes.empty() || sizes.size() == 3, "it needs three hidden sizes, got ", sizes.size());
  Graph& g = node.graph();
  return g.values(g.add_node(Split{-1, 3, sizes}, {x}, node.part_name("parts")));
}

Values packed_attention(NodeImport& node) {
  node.support_only("do_rotary", false);
  node.ignore("rotary_embedding_dim");
  node.support_only("past_present_share_buffer", false);
  const AnyValue projected =
      plus(node, node.apply(MatMul{}, {node.input(0), node.input(1)}), node.optional_input(2));
  MultiHead layer{in_three(node, projected, node.get<Integers>("qkv_hidden_sizes", {})),
                  node.optional_input(3), node.optional_input(5)};
  if (const AnyValue past = node.optional_input(4)) {
    const auto half = [&](std::int64_t i) {
      return node.apply(Squeeze{{0}}, {node.apply(Slice{{i}, {i + 1}}, {past})});
    };
    layer.past_keys = half(0);
    layer.past_values = half(1);
  }
  const Values y = layer.emit(node);
  if (node.output_count() == 1) return {y[0]};
  return {y[0], node.apply(Concat{}, {node.apply(Unsqueeze{{0}}, {y[1]}),
                                      node.apply(Unsqueeze{{0}}, {y[2]})})};
}

Values multi_head_attention(NodeImport& node) {
  if (!node.optional_input(1) || !node.optional_input(2)) {
    throw Unsupported("keys and values that are packed together are not supported");
  }
  Values sequences = node.inputs(3);
  if (const AnyValue bias = node.optional_input(3)) {
    // The keys are as wide as the queries, and the values take what is left.
    const AnyValue width = node.apply(ShapeOf{-1}, {sequences[0]});
    const AnyValue rest = node.apply(ShapeOf{}, {bias}) - width * 2;
    const AnyValue sizes = node.apply(Concat{}, {width, width, rest});
    Graph& g = node.graph();
    const Values biases = g.values(g.add_node(Op(Split{.count = 3}).deferring("sizes"),
                                              {bias, sizes}, node.part_name("bias")));
    for (std::size_t i = 0; i < sequences.size(); ++i) {
      // Those that are split into heads come from a cache, and have had their bias.
      const Shape& shape = sequences[i].shape();
      if (!shape.has_rank() || shape.rank() != 4)
        sequences[i] = plus(node, sequences[i], biases[i]);
    }
  }
  const MultiHead layer{sequences, node.optional_input(4), node.optional_input(5),
                        node.optional_input(6), node.optional_input(7)};
  const Values y = layer.emit(node);
  return {y[0], y[1], y[2]};
}

/// The query, key and value of a GroupQueryAttention, each as [batch, heads, steps, size].
Values by_heads(NodeImport& node) {
  Graph& g = node.graph();
  const auto heads = node.get<std::int64_t>("num_heads", 0);
  const auto key_heads = node.get<std::int64_t>("kv_num_heads", 0);
  require(heads > 0 && key_heads > 0, "it needs num_heads and kv_num_heads");
  const auto split = [&](int input, std::int64_t count) -> AnyValue {
    return g.add(SwapAxes{1, 2}, g.add(Regroup{{0, 0, -4, count, -1}}, node.input(input)));
  };
  if (node.optional_input(1)) return {split(0, heads), split(1, key_heads), split(2, key_heads)};
  return g.values(g.add_node(Split{.axis = 1, .sizes = {heads, key_heads, key_heads}},
                             {split(0, checked_add(heads, checked_multiply(2, key_heads)))}));
}

/// `past` with `update` written from `starts` on. It grows if it has no room for `total` steps.
AnyValue updated_cache(const AnyValue& past, const AnyValue& update, const AnyValue& starts,
                       const AnyValue& total) {
  if (!past) return update;
  Graph& g = past.graph();
  const AnyValue zero = g.constant(Tensor(DType::i64, {1}));
  const AnyValue growth = g.add(Max{}, total - g.add(ShapeOf{2, 3}, past), zero);
  const AnyValue pads = g.add(Concat{}, Values{zero, growth});
  const NodeId grown = g.add_node(Op(Pad{.axes = {2}}).deferring("pads"), {past, {}, pads});
  return g.add(TensorScatter{}, g.value({grown}), update, starts);
}

Values group_query_attention(NodeImport& node) {
  if (node.get<std::int64_t>("smooth_softmax", 0) > 0) node.support_only("smooth_softmax", false);
  node.support_only("qk_output", false);
  node.support_only("causal", true);
  const Graph::Scope scope = node.scope();
  Graph& g = node.graph();
  const auto counts = [&](int i) { return cast(g.add(Reshape{{-1}}, node.input(i)), DType::i64); };
  const AnyValue lengths = counts(5) + 1;
  // A first prompt may be padded on the right, and so have more steps than its length.
  const AnyValue starts = g.add(Relu{}, lengths - g.add(ShapeOf{1, 2}, node.input(0)));

  Values x = by_heads(node);
  const RotaryEmbedding rotation{.interleaved = node.get("rotary_interleaved", false)};
  if (node.get("do_rotary", false)) {
    const AnyValue positions = node.optional_input(9) ? node.input(9) : starts;
    for (const int i : {0, 1})
      x[i] = g.add(rotation, x[i], node.input(7), node.input(8), positions);
  }
  const AnyValue total = counts(6);
  for (const int i : {1, 2}) x[i] = updated_cache(node.optional_input(2 + i), x[i], starts, total);

  // The window counts the query's own position.
  const auto window = node.get<std::int64_t>("local_window_size", -1);
  const AnyValue y = node.emit(Attention{.behind = window > 0 ? window - 1 : -1, .ahead = 0},
                               {x[0], x[1], x[2], node.optional_input(10), {}, {}, lengths, starts},
                               {{"scale"}, {"cap", "softcap"}})[0];
  return {g.add(Regroup{{0, 0, -3}}, g.add(SwapAxes{1, 2}, y)), x[1], x[2]};
}

}  // namespace

std::vector<Mapping> microsoft() {
  using enum Gelu::Approximation;
  return {{"com.microsoft.Gelu", gelu<none>},
          {"com.microsoft.BiasGelu", gelu<none>},
          {"com.microsoft.FastGelu", gelu<tanh>},
          {"com.microsoft.QuickGelu", quick_gelu},
          {"com.microsoft.FusedMatMul", fused_matmul},
          {"com.microsoft.SkipLayerNormalization", skip_layer_norm<true>},
          {"com.microsoft.SkipSimplifiedLayerNormalization", skip_layer_norm<false>},
          {"com.microsoft.EmbedLayerNormalization", embed_layer_norm},
          {"com.microsoft.RotaryEmbedding", rotary_embedding},
          {"com.microsoft.Attention", packed_attention},
          {"com.microsoft.MultiHeadAttention", multi_head_attention},
          {"com.microsoft.GroupQueryAttention", group_query_attention}};
}

}  // namespace tenon::detail::onnx
