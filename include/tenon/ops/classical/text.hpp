#pragma once

/// Operators that turn text into features. `ops/values/strings.hpp` says how strings are held.

#include <tenon/core/memo.hpp>
#include <tenon/graph/graph.hpp>

namespace tenon {
namespace detail {
class NgramTrie;
}

namespace ops {

struct Tokenise {
  static constexpr auto sig = signature(
      {.name = "Tokenise",
       .inputs =
           {"spans: i64[...]", "characters: u8[n]",
            "fillers: i64[k] // The span of the padding, and perhaps of a first and a last token."},
       .outputs = {"tokens: i64[..., width] // Spans of the same characters.", "counts: i64[...]"},
       .doc = "Finds the longest matches of a regular expression in each string, or what lies "
              "between them."});
  std::string patterns{};
  bool separates = false;
  std::int64_t shortest = 1;
  std::int64_t width = 0;
  static constexpr auto attrs = fields(
      field("patterns", &Tokenise::patterns,
            {.doc = "In RE2's syntax, one on each line. Each works on the results of the last."}),
      field("separates", &Tokenise::separates, {.doc = "The matches lie between the tokens."}),
      field("shortest", &Tokenise::shortest,
            {.min = 1, .doc = "A token of fewer characters is dropped."}),
      field("width", &Tokenise::width,
            {.min = 0, .doc = "How many tokens to give. The others are only counted."}));

  void infer(Inference& types) const;
  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs, Workspace& workspace);
};

struct CountNgrams {
  static constexpr auto sig =
      signature({.name = "CountNgrams",
                 .inputs = {"tokens: i64[..., length]"},
                 .outputs = {"counts: f32[..., width]"},
                 .doc = "How often each of some sequences of tokens occurs in each row."});
  std::int64_t shortest = 1;
  std::int64_t longest = 1;
  std::int64_t most_skips = 0;
  Tensor pool{};
  Tensor starts{};
  Tensor columns{};
  detail::Memo<detail::NgramTrie> trie{};
  static constexpr auto attrs = fields(
      field("shortest", &CountNgrams::shortest, {.min = 1}),
      field("longest", &CountNgrams::longest, {.min = 1}),
      field("most_skips", &CountNgrams::most_skips,
            {.min = 0, .doc = "An n-gram may skip up to so many tokens, equally at each step."}),
      field("pool", &CountNgrams::pool, {.doc = "i64: the unigrams, then the bigrams, and so on."}),
      field("starts", &CountNgrams::starts, {.doc = "i64: where each length starts in the pool."}),
      field("columns", &CountNgrams::columns, {.doc = "i64: where each n-gram is counted."}));

  void infer(Inference& types) const;
  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs, Workspace& workspace);
};

struct MurmurHash3 {
  static constexpr auto sig =
      signature({.name = "MurmurHash3",
                 .types = {"T: {i32, u32, i64, u64, f32, f64}", "H: {i32, u32} = u32"},
                 .inputs = {"x: T[...]", "characters?: u8[n] // If given, x holds their spans."},
                 .outputs = {"y: H[...]"},
                 .doc = "The 32-bit hash of each element's bytes, as scikit-learn computes it."});
  std::int64_t seed = 0;
  static constexpr auto attrs = fields(field("seed", &MurmurHash3::seed));

  void infer(Inference& types) const;
  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs);
};

inline constexpr auto text_features = operators<CountNgrams, Tokenise, MurmurHash3>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::text_features)&);

}  // namespace tenon
