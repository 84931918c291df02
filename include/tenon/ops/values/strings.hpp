#pragma once

/// The kernels that ONNX's operators on strings are imported as.
///
/// An array of strings is two tensors. Its *characters* are a vector of u8 in UTF-8. Its *spans*
/// are of i64 and have the array's shape; each is `start * 2^32 + length`, in bytes. Spans may
/// overlap and leave gaps, so whatever only moves elements needs just them.
///
/// An attribute `size` is how many characters the result has room for. It is deferred to a count.

#include <tenon/graph/graph.hpp>

namespace tenon {
namespace ops {

struct StringCompact {
  static constexpr auto sig =
      signature({.name = "StringCompact",
                 .inputs = {"spans: i64[...]", "characters: u8[n]"},
                 .outputs = {"new_spans: i64[...]", "new_characters: u8[size]"},
                 .doc = "The same strings, with their characters in order and without gaps."});
  std::int64_t size = 0;
  static constexpr auto attrs = fields(field("size", &StringCompact::size, {.min = 0}));

  void infer(Inference& types) const;
  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs);
};

struct StringConcat {
  static constexpr auto sig = signature(
      {.name = "StringConcat",
       .inputs = {"a: i64[...]", "a_characters: u8[n]", "b: i64[...]", "b_characters: u8[m]"},
       .outputs = {"spans: i64[...]", "characters: u8[size]"},
       .doc = "Each string of a, followed by that of b."});
  std::int64_t size = 0;
  static constexpr auto attrs = fields(field("size", &StringConcat::size, {.min = 0}));

  void infer(Inference& types) const;
  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs);
};

struct StringEqual {
  static constexpr auto sig = signature(
      {.name = "StringEqual",
       .inputs = {"a: i64[...]", "a_characters: u8[n]", "b: i64[...]", "b_characters: u8[m]"},
       .outputs = {"y: bool[...]"},
       .doc = "Whether each string of a has the bytes of that of b."});

  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs);
};

struct StringFind {
  static constexpr auto sig =
      signature({.name = "StringFind",
                 .inputs = {"spans: i64[...]", "characters: u8[n]",
                            "words: i64[w] // Sorted by their bytes.", "word_characters: u8[m]"},
                 .outputs = {"positions: i64[...]"},
                 .doc = "Where each string is among the words, or -1."});

  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs);
};

struct StringRank {
  static constexpr auto sig =
      signature({.name = "StringRank",
                 .inputs = {"spans: i64[...]", "characters: u8[n]"},
                 .outputs = {"ranks: i64[...]"},
                 .doc = "For each string, how many distinct ones sort before it."});

  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs);
};

struct StringSplit {
  static constexpr auto sig = signature(
      {.name = "StringSplit",
       .inputs = {"spans: i64[...]", "characters: u8[n]"},
       .outputs = {"pieces: i64[..., width] // Spans of the same characters.", "counts: i64[...]"},
       .doc = "Cuts each string at a delimiter. Empty strings fill up the rows of pieces."});
  std::string delimiter{};
  std::int64_t most_cuts = -1;
  std::int64_t width = 0;
  static constexpr auto attrs = fields(
      field("delimiter", &StringSplit::delimiter, {.doc = "Empty means any run of white space."}),
      field("most_cuts", &StringSplit::most_cuts, {.doc = "A negative number means no limit."}),
      field("width", &StringSplit::width,
            {.min = 0, .doc = "How many pieces to give. The others are only counted."}));

  void infer(Inference& types) const;
  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs);
};

struct StringCase {
  static constexpr auto sig =
      signature({.name = "StringCase",
                 .inputs = {"spans: i64[...]", "characters: u8[n]"},
                 .outputs = {"new_spans: i64[...]", "new_characters: u8[size]"},
                 .doc = "Applies Unicode's simple case mapping, which may add half to a length."});
  enum class Case : std::uint8_t { same, lower, upper };
  Case to = Case::lower;
  std::int64_t size = 0;
  static constexpr auto attrs =
      fields(field("to", &StringCase::to, {.choices = "same|lower|upper"}),
             field("size", &StringCase::size, {.min = 0}));

  void infer(Inference& types) const;
  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs);
};

struct StringToNumber {
  static constexpr auto sig = signature({.name = "StringToNumber",
                                         .types = {"T: {i64, u64, f64} = f64"},
                                         .inputs = {"spans: i64[...]", "characters: u8[n]"},
                                         .outputs = {"y: T[...]"},
                                         .doc = "Reads each string as a decimal number."});

  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs);
};

struct NumberToString {
  static constexpr auto sig =
      signature({.name = "NumberToString",
                 .types = {"T: {i64, u64, f32, f64}"},
                 .inputs = {"x: T[...]"},
                 .outputs = {"spans: i64[...]", "characters: u8[n]"},
                 .doc = "Writes each number with the fewest digits that read back as it."});

  void infer(Inference& types) const;
  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs);
};

struct RegexFullMatch {
  static constexpr auto sig =
      signature({.name = "RegexFullMatch",
                 .inputs = {"spans: i64[...]", "characters: u8[n]"},
                 .outputs = {"y: bool[...]"},
                 .doc = "Whether each string as a whole matches a regular expression."});
  std::string pattern{};
  static constexpr auto attrs =
      fields(field("pattern", &RegexFullMatch::pattern, {.doc = "In the syntax of RE2."}));

  void infer(Inference& types) const;
  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs);
};

inline constexpr auto strings =
    operators<StringCompact, StringConcat, StringEqual, StringFind, StringRank, StringSplit,
              StringCase, StringToNumber, NumberToString>;
/// A family of its own, since it links RE2.
inline constexpr auto regex = operators<RegexFullMatch>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::strings)&);
extern template detail::Records detail::records(decltype(ops::regex)&);

}  // namespace tenon
