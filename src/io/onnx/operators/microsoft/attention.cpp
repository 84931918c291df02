/// The attention operators of `com.microsoft`. ONNX Runtime's CPU kernels are their definition, so
/// each form either gives what those give or is refused. test/agreement/onnx_transformers.py
/// compares the two.

#include "io/onnx/operators/attention.hpp"

#include <tenon/io/onnx.hpp>

#include "io/onnx/operators/normalisation.hpp"
#include "io/onnx/operators/quantisation.hpp"
#include "ops/elementwise/formula.hpp"

namespace tenon::detail::onnx {
namespace {

using namespace ops;
using Values = NodeImport::Values;
using Integers = std::vector<std::int64_t>;

/// Refuses the node if it has any of the inputs from `first` on, whose names these are.
void refuse_inputs(NodeImport& node, int first, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (node.optional_input(first++)) {
      throw Unsupported(concat("the input ", name, " is not supported"));
    }
  }
}

/// The first elements of x, in the shape of `part`. Where ONNX Runtime needs only the first columns
/// of a matrix, it reads the matrix as if its rows were that short.
AnyValue reread_as(const AnyValue& x, const AnyValue& part) {
  Graph& g = x.graph();
  const Reshape flat{{-1}};
  const AnyValue first = g.add(SliceLike{}, g.add(flat, x), g.add(flat, part));
  return g.value({g.add_node(Op(Reshape{}).deferring("shape"), {first, g.add(ShapeOf{}, part)})});
}

/// A table of cosines or sines, which may be wider, as [positions, `pairs`].
AnyValue table_of_width(const AnyValue& table, std::int64_t pairs) {
  // The layers of a model share their tables, so the usual case must not copy them.
  if (table.shape().has_rank() && table.shape()[-1].is(pairs)) return table;
  Graph& g = table.graph();
  const AnyValue columns = g.add(Slice{{0}, {pairs}, {1}}, table);
  require(columns.shape().admits({{}, pairs}), "rotary_embedding_dim is ", 2 * pairs,
          ", but the tables are ", table.shape());
  g.refine(columns.entry(), {{}, Shape{{}, pairs}});
  return reread_as(table, columns);
}

Values contrib_rotary_embedding(NodeImport& node) {
  // Neither changes what the kernel computes.
  node.ignore("is_packed_batching");
  node.ignore("scale");
  Values ports{node.input(0), node.input(2), node.input(3), node.input(1)};
  if (const std::int64_t pairs = rotated_pairs(node); pairs > 0) {
    require(node.get<std::int64_t>("num_heads", 0) > 0, "rotary_embedding_dim needs num_heads");
    const Graph::Scope scope = node.scope();
    for (const int i : {1, 2}) ports[i] = table_of_width(ports[i], pairs);
  }
  return node.emit(RotaryEmbedding{}, ports, {{"heads", "num_heads"}, {"interleaved"}});
}

/// A token has a time, a row and a column, and each pair of a head is rotated by one of the three.
/// They take consecutive sections of the pairs, or else take turns until their sections are used.
Values multimodal_rotary_embedding(NodeImport& node) {
  node.support_only("is_packed_batching", false);
  node.support_only("scale", 1.0);
  // The sections imply it.
  node.ignore("rotary_embedding_dim");
  const auto sections = node.get<Integers>("mrope_section", {0, 0, 0});
  const auto is_valid = [](std::int64_t size) { return size >= 0 && size <= 1 << 16; };
  require(sections.size() == 3 && std::ranges::all_of(sections, is_valid),
          "mrope_section must be three sizes");
  const bool take_turns = node.get("mrope_layout", false);
  Integers streams(sections[0] + sections[1] + sections[2]);
  for (std::int64_t i = 0; i < std::ssize(streams); ++i) {
    const std::int64_t by_section = i < sections[0] ? 0 : i < sections[0] + sections[1] ? 1 : 2;
    streams[i] = !take_turns ? by_section : i < 3 * sections[i % 3] ? i % 3 : 0;
  }
  const AnyValue stream = node.graph().constant(Tensor::of({1, 1, std::ssize(streams)}, streams));
  const auto angles = [&](int table) {
    const AnyValue rows = node.apply(Gather{}, {node.input(table), node.input(1)});
    return node.apply(Pick{}, {node.apply(Slice{{0}, {std::ssize(streams)}, {3}}, {rows}), stream});
  };
  const AnyValue cosines = angles(2);
  return node.emit(RotaryEmbedding{}, {node.input(0), cosines, angles(3)},
                   {{"heads", "num_heads"}, {"interleaved"}});
}

/// Adds a MultiHeadAttention, whose attributes ONNX Runtime's Attention has too.
Values emit_multi_head(NodeImport& node, const Values& ports) {
  require(node.find("num_heads").has_value(), "it needs num_heads");
  return node.emit(MultiHeadAttention{}, ports,
                   {{"heads", "num_heads"},
                    {"scale"},
                    {"penalty", "mask_filter_value"},
                    {"causal", "unidirectional"}});
}

Values multi_head_attention(NodeImport& node) {
  if (!node.optional_input(1) || !node.optional_input(2)) {
    throw Unsupported("keys and values that are packed together are not supported");
  }
  refuse_inputs(node, 9, {"cache_indirection"});
  const AnyValue past_keys = node.optional_input(6);
  const AnyValue past_length = node.optional_input(8);
  const bool shares_buffer = past_keys && past_length;
  Values y =
      emit_multi_head(node, {node.input(0), node.input(1), node.input(2), node.optional_input(5),
                             past_keys, node.optional_input(7), node.optional_input(3),
                             node.optional_input(4), shares_buffer ? past_length : AnyValue()});
  // ONNX Runtime's scores then span only the filled part of the buffer, and ours span all of it.
  if (shares_buffer) y.pop_back();
  return y;
}

/// Attention is a product that makes the query, key and value, and then MultiHeadAttention. Its
/// past keys and values are stacked along a first axis, and so are the present ones.
struct Projected {
  AnyValue all;
  Integers sizes;
  AnyValue mask;
  AnyValue past;
  AnyValue score_bias;
  /// Of the results.
  DType dtype;
};

Values attend_projected(NodeImport& node, const Projected& given) {
  node.support_only("do_rotary", false);
  node.support_only("past_present_share_buffer", false);
  const Integers& sizes = given.sizes;
  const auto past = [&](std::int64_t i) -> AnyValue {
    if (!given.past) return {};
    return widened(node.apply(Squeeze{{0}}, {node.apply(Slice{{i}, {i + 1}}, {given.past})}));
  };

  Graph& g = node.graph();
  const Values x = g.values(g.add_node(Split{-1, 3, sizes}, {given.all}, node.part_name("parts")));
  const Values y =
      emit_multi_head(node, {x[0], x[1], x[2], given.score_bias, past(0), past(1), {}, given.mask});
  const DType dtype = given.dtype;
  // Keys and values of different sizes cannot be stacked.
  if (!node.has_output(1) || (!sizes.empty() && sizes[1] != sizes[2])) {
    return {detail::cast(y[0], dtype)};
  }
  const AnyValue present = node.apply(
      Concat{}, {node.apply(Unsqueeze{{0}}, {y[1]}), node.apply(Unsqueeze{{0}}, {y[2]})});
  return {detail::cast(y[0], dtype), detail::cast(present, dtype)};
}

Values projected_attention(NodeImport& node) {
  // These two matter only with forms that are refused.
  node.ignore("rotary_embedding_dim");
  node.optional_input(6);
  const Integers sizes = node.get<Integers>("qkv_hidden_sizes", {});
  require(sizes.empty() || sizes.size() == 3, "it needs three hidden sizes, got ", sizes.size());
  const auto wide = [&](int i) {
    return node.optional_input(i) ? widened(node.input(i)) : AnyValue();
  };
  AnyValue projected = node.apply(MatMul{}, {widened(node.input(0)), widened(node.input(1))});
  if (const AnyValue bias = wide(2)) projected = node.apply(Add{}, {projected, bias});
  return attend_projected(node, {projected, sizes, node.optional_input(3), node.optional_input(4),
                                 wide(5), node.input(0).dtype()});
}

Values quantised_attention(NodeImport& node) {
  const AnyValue sums =
      node.apply(MatMulInteger{},
                 {node.input(0), node.input(1), node.optional_input(6), node.optional_input(7)});
  const AnyValue projected = scaled_sums(node, sums, widened(node.input(3)), widened(node.input(4)),
                                         widened(node.input(2)));
  return attend_projected(
      node,
      {projected, {}, node.optional_input(5), node.optional_input(8), {}, node.input(2).dtype()});
}

/// The query, key and value of a GroupQueryAttention, each as [batch, heads, steps, size].
Values grouped_heads(NodeImport& node) {
  Graph& g = node.graph();
  const auto heads = node.get<std::int64_t>("num_heads", 0);
  const auto key_heads = node.get<std::int64_t>("kv_num_heads", 0);
  require(heads > 0 && key_heads > 0, "it needs num_heads and kv_num_heads");
  const auto split = [&](int input, std::int64_t count) -> AnyValue {
    return g.add(SwapAxes{1, 2}, g.add(Regroup{{0, 0, -4, count, -1}}, node.input(input)));
  };
  if (node.optional_input(1)) return {split(0, heads), split(1, key_heads), split(2, key_heads)};
  // Without a key, the query holds all three.
  return g.values(g.add_node(Split{.axis = 1, .sizes = {heads, key_heads, key_heads}},
                             {split(0, checked_add(heads, checked_multiply(2, key_heads)))}));
}

/// A cache, made longer if it has no room for `steps`.
AnyValue with_room_for(const AnyValue& cache, const AnyValue& steps) {
  Graph& g = cache.graph();
  const AnyValue zero = g.constant(Tensor(DType::i64, {1}));
  const AnyValue growth = g.add(Max{}, steps - g.add(ShapeOf{2, 3}, cache), zero);
  const AnyValue pads = g.add(Concat{}, Values{zero, growth});
  return g.value({g.add_node(Op(Pad{.axes = {2}}).deferring("pads"), {cache, {}, pads})});
}

/// The position of each step of `query`. In a first prompt, ONNX Runtime reads only the first
/// element of `ids`, and counts on from there in every sequence.
AnyValue rotary_positions(const AnyValue& ids, const AnyValue& query, const AnyValue& is_prompt) {
  Graph& g = ids.graph();
  const AnyValue by_step = g.add(SliceLike{{0, 1}}, ids, query);
  const AnyValue steps = g.add(CumSum{.axis = 1, .exclusive = true}, by_step * 0 + 1);
  const AnyValue counted = g.add(Slice{{0, 0}, {1, 1}}, ids) + steps;
  return g.add(Where{}, is_prompt, counted, reread_as(ids, by_step));
}

void refuse_other_group_query_forms(NodeImport& node) {
  for (const auto* name : {"qk_output", "sliding_window_cache", "kv_cache_bit_width"}) {
    node.support_only(name, std::int64_t{0});
  }
  for (const auto* name : {"k_quant_type", "v_quant_type"}) {
    node.support_only(name, std::string("NONE"));
  }
  refuse_inputs(node, 12, {"k_scale", "v_scale"});
  refuse_inputs(node, 16, {"query_seqlens"});
}

/// The query or the key, with each head divided by its root mean square if input `i` has a weight.
AnyValue normalised_heads(NodeImport& node, const AnyValue& x, int i, std::string_view attribute) {
  const double epsilon = node.get(attribute, node.get("qk_norm_epsilon", 1e-6));
  const AnyValue weight = node.optional_input(i);
  if (!weight) return x;
  const Standardise norm{.epsilon = static_cast<float>(epsilon), .centre = false};
  return detail::cast(layer_normalised(norm, x, weight, {})[0], x.dtype());
}

Values group_query_attention(NodeImport& node) {
  refuse_other_group_query_forms(node);
  const Graph::Scope scope = node.scope();
  Graph& g = node.graph();
  const auto counts = [&](int i) {
    return detail::cast(g.add(Reshape{{-1}}, node.input(i)), DType::i64);
  };
  const AnyValue longest = counts(6);
  Values ports = grouped_heads(node);
  ports[0] = normalised_heads(node, ports[0], 14, "q_norm_epsilon");
  ports[1] = normalised_heads(node, ports[1], 15, "k_norm_epsilon");
  for (const int i : {1, 2}) {
    // Without a past, the new steps serve as a cache of just the right size.
    const AnyValue past = node.optional_input(2 + i);
    ports.push_back(past ? with_room_for(past, longest) : ports[i]);
  }
  // A first prompt has no past, whatever its lengths say.
  const AnyValue is_prompt = g.add(Equal{}, longest, g.add(ShapeOf{1, 2}, node.input(0)));
  // seqlens_k holds the position of each sequence's last step.
  const AnyValue lengths = counts(5) + 1;
  ports.push_back(g.add(Where{}, is_prompt, g.add(Min{}, lengths, longest), lengths));
  ports.push_back(node.optional_input(10));
  // Models pass the tables and the positions even if they do not rotate.
  const AnyValue cosines = node.optional_input(7);
  const AnyValue sines = node.optional_input(8);
  const AnyValue ids = node.optional_input(9);
  if (node.get("do_rotary", false)) {
    require(cosines && sines, "do_rotary needs cos_cache and sin_cache");
    ports.insert(ports.end(),
                 {cosines, sines, ids ? rotary_positions(ids, node.input(0), is_prompt) : ids});
  }
  // A smooth softmax is one whose sinks are 0. The attribute's default is -1.
  GroupQueryAttention op;
  if (node.get<std::int64_t>("smooth_softmax", 0) > 0) op.sinks = {0};
  const Values y = node.emit(op, ports,
                             {{"scale"},
                              {"sinks", "", 11},
                              {"cap", "softcap"},
                              {"window", "local_window_size"},
                              {"causal"},
                              {"interleaved", "rotary_interleaved"}});
  return {g.add(Regroup{{0, 0, -3}}, g.add(SwapAxes{1, 2}, y[0])), y[1], y[2]};
}

}  // namespace

std::vector<Mapping> microsoft_attention() {
  return {{"com.microsoft.RotaryEmbedding", contrib_rotary_embedding},
          {"com.microsoft.MRotaryEmbedding", multimodal_rotary_embedding},
          {"com.microsoft.Attention", projected_attention},
          {"com.microsoft.QAttention", quantised_attention},
          {"com.microsoft.MultiHeadAttention", multi_head_attention},
          {"com.microsoft.GroupQueryAttention", group_query_attention}};
}

}  // namespace tenon::detail::onnx
