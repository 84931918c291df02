#pragma once

/// These take each sequence as [batch, heads, steps, size], or as [batch, steps, heads * size].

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
                  "lengths?: i64[batch] // The keys from here on are not seen.",
                  "starts?: i64[batch] // The first query's position, by default after the past."},
       .outputs = {"y: T // In the form of the query.", "keys: T[batch, key_heads, total, size]",
                   "values: T[batch, key_heads, total, width]",
                   "hidden scores: T[batch, heads, queries, total]"},
       .doc = "Softmax(scale query keys^T) values, where the past comes before key and value. "
              "Neighbouring heads of the query may share one of the keys. Keys beyond the end of "
              "the mask are not seen, and a query that sees none gives zeros."});
  enum class Stage : std::uint8_t { product, capped, masked, weights };
  std::int64_t heads = 0;
  std::int64_t key_heads = 0;
  float scale = 0;
  std::int64_t behind = -1;
  std::int64_t ahead = -1;
  float cap = 0;
  bool cap_mask = false;
  Stage scores = Stage::product;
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
            {.choices = "product|capped|masked|weights", .doc = "The stage that is given out."}));

  void infer(Inference& types) const;
  std::vector<AnyValue> compose(AnyValue query, AnyValue key, AnyValue value, AnyValue mask,
                                AnyValue past_keys, AnyValue past_values, AnyValue lengths,
                                AnyValue starts) const;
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

inline constexpr auto attention = operators<Attention, RotaryEmbedding>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::attention)&);

}  // namespace tenon
