#pragma once

/// Scaled dot-product attention and rotary position embeddings. Unless a signature says otherwise,
/// a sequence is either [batch, heads, steps, size] or [batch, steps, heads * size].

#include <tenon/graph/graph.hpp>

namespace tenon {
namespace ops {

struct Attention {
  static constexpr auto sig = signature(
      {.name = "Attention",
       .types = {"T: floats", "M: {bool, floats}"},
       .inputs = {"query: T", "key: T", "value: T",
                  "mask?: M // Added to the scores; if boolean, whether a key is seen.",
                  "past_keys?: T[batch, key_heads, past, size]",
                  "past_values?: T[batch, key_heads, past, width]",
                  "lengths?: i64[batch] // Keys and values from here on are ignored.",
                  "starts?: i64[batch] // The first query's position, by default after the past."},
       .outputs = {"y: T // In the form of the query.", "keys: T[batch, key_heads, total, size]",
                   "values: T[batch, key_heads, total, width]",
                   "hidden scores: T[batch, heads, queries, total]"},
       .doc = "Softmax(scale query keys^T) values, where the past comes before key and value. "
              "Neighbouring heads of the query may share one of the keys. Keys beyond the end of "
              "the mask are not seen, and by default a query that sees none gives zeros."});
  enum class Stage : std::uint8_t { product, capped, masked, weights };
  enum class Zeroed : std::uint8_t { blind, none, nan };
  std::int64_t heads = 0;
  std::int64_t key_heads = 0;
  float scale = 0;
  std::int64_t behind = -1;
  std::int64_t ahead = -1;
  float cap = 0;
  bool cap_mask = false;
  Stage scores = Stage::product;
  Zeroed zeroed = Zeroed::blind;
  static constexpr auto attrs = fields(
      field("heads", &Attention::heads, {.min = 0, .doc = "Of a query with three axes."}),
      field("key_heads", &Attention::key_heads, {.min = 0, .doc = "Likewise of key and value."}),
      field("scale", &Attention::scale, {.doc = "0 means 1 / sqrt(size)."}),
      field("behind", &Attention::behind,
            {.min = -1, .doc = "How many keys before its position a query sees. -1 means all."}),
      field("ahead", &Attention::ahead, {.min = -1, .doc = "Likewise after it. 0 is causal."}),
      field("cap", &Attention::cap, {.min = 0, .doc = "If not 0, s becomes cap tanh(s / cap)."}),
      field("cap_mask", &Attention::cap_mask, {.doc = "The mask is added before the cap."}),
      field("scores", &Attention::scores,
            {.choices = "product|capped|masked|weights", .doc = "The stage that is given out."}),
      field("zeroed", &Attention::zeroed,
            {.choices = "blind|none|nan",
             .doc = "Which queries get weights of 0 in place of NaN: those that see no key, none "
                    "as in a plain Softmax, or all whose weights would be NaN."}));

  void infer(Inference& types) const;
  std::vector<AnyValue> compose(AnyValue query, AnyValue key, AnyValue value, AnyValue mask,
                                AnyValue past_keys, AnyValue past_values, AnyValue lengths,
                                AnyValue starts) const;
  Op first_output_alone() const;
};

struct RotaryEmbedding {
  static constexpr auto sig = signature(
      {.name = "RotaryEmbedding",
       .types = {"T: floats"},
       .inputs = {"x: T", "cosines: T[..., pairs]", "sines: T[..., pairs]",
                  "positions?: i64 // [batch, steps], or those of the first step alone."},
       .outputs = {"y: T"},
       .doc = "Rotates the first pairs of elements of each head. The tables are "
              "[batch, steps, pairs], or have a row for each position if those are given."});
  std::int64_t heads = 0;
  bool interleaved = false;
  static constexpr auto attrs =
      fields(field("heads", &RotaryEmbedding::heads,
                   {.min = 0, .doc = "Of an x with three axes. With 0, all elements are rotated."}),
             field("interleaved", &RotaryEmbedding::interleaved,
                   {.doc = "A pair is two neighbours, rather than elements i and pairs + i."}));

  void infer(Inference& types) const;
  AnyValue compose(AnyValue x, AnyValue cosines, AnyValue sines, AnyValue positions) const;
};

struct MultiHeadAttention {
  static constexpr auto sig = signature(
      {.name = "MultiHeadAttention",
       .types = {"T: floats"},
       .inputs = {"query: T", "key: T", "value: T", "score_bias?: T // Added to the scores.",
                  "past_keys?: T[batch, heads, past, size]",
                  "past_values?: T[batch, heads, past, width]",
                  "bias?: T[features] // For the query, key and value in turn. Those with four "
                  "axes have had theirs.",
                  "padding?: i32 // Either the length of each sequence, perhaps followed by the "
                  "start of each, or [batch, total] or [batch, queries, total] with 0 for padding.",
                  "past_length?: i32 // How much of the past is filled. With it, key and value are "
                  "written into the past instead of being appended."},
       .outputs = {"y: T", "keys: T[batch, heads, total, size]",
                   "values: T[batch, heads, total, width]",
                   "hidden scores: T[batch, heads, queries, total] // Before the softmax."},
       .doc = "Attention as ONNX Runtime defines it, where padding is penalised, not hidden."});
  std::int64_t heads = 1;
  float scale = 0;
  float penalty = -10000;
  bool causal = false;
  static constexpr auto attrs =
      fields(field("heads", &MultiHeadAttention::heads, {.min = 1}),
             field("scale", &MultiHeadAttention::scale, {.doc = "0 means 1 / sqrt(size)."}),
             field("penalty", &MultiHeadAttention::penalty,
                   {.doc = "Added to the scores of keys that are padding."}),
             field("causal", &MultiHeadAttention::causal,
                   {.doc = "Each query but the last sees no key after its own position."}));

  void infer(Inference& types) const;
  std::vector<AnyValue> compose(AnyValue query, AnyValue key, AnyValue value, AnyValue score_bias,
                                AnyValue past_keys, AnyValue past_values, AnyValue bias,
                                AnyValue padding, AnyValue past_length) const;
};

struct GroupQueryAttention {
  static constexpr auto sig = signature(
      {.name = "GroupQueryAttention",
       .types = {"T: floats"},
       .inputs =
           {"query: T[batch, heads, steps, size]",
            "key: T[batch, key_heads, added, size] // It has the query's steps, or none.",
            "value: T[batch, key_heads, added, size]",
            "past_keys: T[batch, key_heads, capacity, size]",
            "past_values: T[batch, key_heads, capacity, size]",
            "lengths: i64[batch] // Of each sequence, with its new steps. Steps beyond it are "
            "padding.",
            "score_bias?: T // Added to the scores.",
            "cosines?: T[rows, pairs] // With these, query and key are rotated.",
            "sines?: T[rows, pairs]",
            "positions?: i64[batch, steps] // In those tables. By default, as in the cache."},
       .outputs = {"y: T[batch, heads, steps, size]", "keys: T[batch, key_heads, capacity, size]",
                   "values: T[batch, key_heads, capacity, size]"},
       .doc = "Attention over a key-value cache, as ONNX Runtime defines it. The new steps are "
              "written after each sequence's past, and the rest of the cache becomes 0."});
  float scale = 0;
  float cap = 0;
  std::int64_t window = -1;
  bool causal = true;
  bool interleaved = false;
  static constexpr auto attrs = fields(
      field("scale", &GroupQueryAttention::scale, {.doc = "0 means 1 / sqrt(size)."}),
      field("cap", &GroupQueryAttention::cap, {.min = 0, .doc = "As for Attention."}),
      field("window", &GroupQueryAttention::window,
            {.doc = "How many keys a query sees, up to its own. A negative number means all."}),
      field("causal", &GroupQueryAttention::causal),
      field("interleaved", &GroupQueryAttention::interleaved, {.doc = "As for RotaryEmbedding."}));

  void infer(Inference& types) const;
  std::vector<AnyValue> compose(AnyValue query, AnyValue key, AnyValue value, AnyValue past_keys,
                                AnyValue past_values, AnyValue lengths, AnyValue score_bias,
                                AnyValue cosines, AnyValue sines, AnyValue positions) const;
};

inline constexpr auto attention =
    operators<Attention, RotaryEmbedding, MultiHeadAttention, GroupQueryAttention>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::attention)&);

}  // namespace tenon
