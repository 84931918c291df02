#pragma once

/// Scaled dot-product attention and rotary position embeddings. Unless a signature says otherwise,
/// a sequence is either [batch, heads, steps, size] or [batch, steps, heads * size].
///
/// `attend`, at the end, is attention with formulas of your own for the scores and the mask.

#include <tenon/graph/graph.hpp>

namespace tenon {
namespace detail {

class AttentionTrace;
struct FlexAttentionCall;

/// What FlexAttention and its gradient share.
struct ScoreFormulas {
  static constexpr std::string_view unchanged = "y = x0";

  std::string score;
  std::string mask;
  float scale;
  std::vector<std::int64_t> by_distance;
  /// The runtime reaches the kernel through this, so only programs that use the operator link it.
  FlexAttentionCall (*call)(const Op& op, const Lowering& node);
};

}  // namespace detail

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
  std::vector<double> sinks{};
  static constexpr auto attrs = fields(
      field("scale", &GroupQueryAttention::scale, {.doc = "0 means 1 / sqrt(size)."}),
      field("cap", &GroupQueryAttention::cap, {.min = 0, .doc = "As for Attention."}),
      field("window", &GroupQueryAttention::window,
            {.doc = "How many keys a query sees, up to its own. A negative number means all."}),
      field("causal", &GroupQueryAttention::causal),
      field("interleaved", &GroupQueryAttention::interleaved, {.doc = "As for RotaryEmbedding."}),
      field(
          "sinks", &GroupQueryAttention::sinks,
          {.doc = "For each head, or one for all: the score of one more key, whose value is 0."}));

  void infer(Inference& types) const;
  std::vector<AnyValue> compose(AnyValue query, AnyValue key, AnyValue value, AnyValue past_keys,
                                AnyValue past_values, AnyValue lengths, AnyValue score_bias,
                                AnyValue cosines, AnyValue sines, AnyValue positions) const;
};

struct FlexAttention : detail::ScoreFormulas {
  static constexpr auto sig = signature(
      {.name = "FlexAttention",
       .types = {"T: floats"},
       .inputs = {"query: T[batch, heads, queries, size]", "key: T[batch, key_heads, keys, size]",
                  "value: T[batch, key_heads, keys, width]",
                  "operands...: any // They have four axes, and broadcast to the scores."},
       .outputs = {"y: T[batch, heads, queries, width]"},
       .doc = "Attention whose scores and mask are formulas, held as text. `attend` makes these. A "
              "query that sees no key gives zeros."});
  static constexpr auto attrs = fields(
      field("score", &FlexAttention::score,
            {.doc = "Of x0, the scaled product of a query and a key, and of the operands x1 on."}),
      field("mask", &FlexAttention::mask,
            {.doc = "Of the operands: whether a key is seen. If it is empty, all are."}),
      field("scale", &FlexAttention::scale, {.doc = "0 means 1 / sqrt(size)."}),
      field("by_distance", &FlexAttention::by_distance,
            {.min = 0,
             .doc = "The operands, counted from 0, whose last axis runs over key - query instead, "
                    "from 1 - queries to keys - 1."}));

  explicit FlexAttention(std::string score = std::string(unchanged), std::string mask = {},
                         float scale = 0, std::vector<std::int64_t> by_distance = {});
  void infer(Inference& types) const;
  AnyValue compose(AnyValue query, AnyValue key, AnyValue value,
                   const std::vector<AnyValue>& operands) const;
  std::vector<AnyValue> gradient(const Backward& node) const;
};

struct FlexAttentionGradient : detail::ScoreFormulas {
  static constexpr auto sig = signature(
      {.name = "FlexAttentionGradient",
       .types = {"T: floats"},
       .inputs = {"gradient: T[batch, heads, queries, width]",
                  "query: T[batch, heads, queries, size]", "key: T[batch, key_heads, keys, size]",
                  "value: T[batch, key_heads, keys, width]", "operands...: any"},
       .outputs = {"gradients...: T // Of the query, the key, the value and the wanted operands."},
       .doc = "The gradient of FlexAttention and of Attention, which computes the scores again. "
              "That of an operand is not yet summed over sequences or heads."});
  std::vector<std::int64_t> wanted;
  static constexpr auto attrs = fields(
      field("score", &FlexAttentionGradient::score), field("mask", &FlexAttentionGradient::mask),
      field("scale", &FlexAttentionGradient::scale),
      field("by_distance", &FlexAttentionGradient::by_distance, {.min = 0}),
      field("wanted", &FlexAttentionGradient::wanted,
            {.min = 0, .doc = "Operands, counted from 0."}));

  explicit FlexAttentionGradient(const FlexAttention& forward = FlexAttention(),
                                 std::vector<std::int64_t> wanted = {});
  int output_count() const;
  void infer(Inference& types) const;
  std::vector<AnyValue> compose(AnyValue gradient, AnyValue query, AnyValue key, AnyValue value,
                                const std::vector<AnyValue>& operands) const;
};

inline constexpr auto flex_attention = operators<FlexAttention, FlexAttentionGradient>;
inline constexpr auto attention =
    operators<Attention, RotaryEmbedding, MultiHeadAttention, GroupQueryAttention>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::attention)&);
extern template detail::Records detail::records(decltype(ops::flex_attention)&);

namespace detail {

/// A tensor as a formula of `attend` sees it. It records which elements are read.
class AttendedTensor {
 public:
  AttendedTensor(AttentionTrace& trace, AnyValue tensor)
      : trace_(&trace), tensor_(std::move(tensor)) {}

  /// Takes one integer expression for each axis. A negative one counts from the end.
  template <std::convertible_to<Traced>... Position>
  Traced operator()(const Position&... position) const {
    return read(std::array<Traced, sizeof...(Position)>{position...});
  }

 private:
  Traced read(std::span<const Traced> position) const;

  AttentionTrace* trace_;
  AnyValue tensor_;
};

/// A callable of some `Leading` arguments, and the tensors that it takes after those.
template <class... Leading>
struct FormulaOfTensors {
  FormulaOfTensors() = default;
  template <class F, std::derived_from<AnyValue>... Tensors>
  FormulaOfTensors(F formula, const Tensors&... tensors) {
    constexpr bool fits = std::is_invocable_r_v<Traced, const F&, const Leading&...,
                                                Repeat<AttendedTensor, sizeof(Tensors)>...>;
    static_assert(fits || sizeof...(Leading) != 2,
                  "a score is a generic lambda of the score, its position, and each tensor that is "
                  "listed after it");
    static_assert(fits || sizeof...(Leading) != 1,
                  "a mask is a generic lambda of the position, and each tensor that is listed "
                  "after it");
    if constexpr (fits) {
      trace = [=]([[maybe_unused]] AttentionTrace& own, const Leading&... leading) -> Traced {
        return formula(leading..., AttendedTensor(own, tensors)...);
      };
    }
  }

  std::function<Traced(AttentionTrace&, const Leading&...)> trace;
};

}  // namespace detail

/// Where a score is. Each member is an integer, and counts from 0.
struct ScorePosition {
  detail::Traced batch;
  /// Of the query, even if several share a head of the keys.
  detail::Traced head;
  detail::Traced query;
  detail::Traced key;
  /// How many more keys there are than queries. If the queries are the last steps of the sequence,
  /// a query is at step `query + past`.
  detail::Traced past;
};

/// Each formula is a generic lambda, or a braced list of one and the tensors that it reads.
struct AttendOptions {
  /// `(score, position, tensors...)` gives the score that goes into the softmax.
  detail::FormulaOfTensors<detail::Traced, ScorePosition> score{};
  /// `(position, tensors...)` gives whether the query sees the key.
  detail::FormulaOfTensors<ScorePosition> mask{};
  /// Of the product of a query and a key, before `score` gets it. 0 means 1 / sqrt(size).
  float scale = 0;
};

/// Adds attention on sequences of [batch, heads, steps, size]. `docs/attention.md` describes it.
///
///     const auto alibi = [](auto s, auto at, auto slopes) {
///       return s - slopes(at.head) * (at.query - at.key);
///     };
///     const auto causal = [](auto at) { return at.key <= at.query; };
///     AnyValue y = attend(q, k, v, {.score = {alibi, slopes}, .mask = causal});
AnyValue attend(const AnyValue& query, const AnyValue& key, const AnyValue& value,
                const AttendOptions& options = {});

}  // namespace tenon
