#pragma once

/// How a kernel reads and writes strings, which `tenon/ops/values/strings.hpp` describes:
///
///     const StringReader x(inputs[0], inputs[1]);
///     StringWriter y(outputs[0], outputs[1]);
///     for (std::int64_t i = 0; i < x.size(); ++i) y.add(x[i]);

#include <string>

#include "ops/values/raw_tensor.hpp"

namespace tenon::detail {

/// A span is its start times this, plus its length. So 0 is the empty string.
inline constexpr std::int64_t span_unit = std::int64_t{1} << 32;

bool is_utf8(std::string_view text);

class StringReader {
 public:
  StringReader(const RawTensor& spans, const RawTensor& characters);

  std::int64_t size() const { return std::ssize(spans_); }
  /// Throws unless the string is UTF-8, which takes time in proportion to its length.
  std::string_view operator[](std::int64_t i) const;
  /// The same without that check.
  std::string_view bytes(std::int64_t i) const;
  /// The span of a part of one of these strings, for a result that shares their characters.
  std::int64_t span_of(std::string_view part) const {
    return part.empty() ? 0 : (part.data() - characters_.data()) * span_unit + std::ssize(part);
  }

 private:
  std::span<const std::int64_t> spans_;
  std::string_view characters_;
};

/// Writes strings in order. It throws if they do not fit, and the characters it leaves are zeros.
class StringWriter {
 public:
  StringWriter(const RawTensor& spans, const RawTensor& characters);

  /// Starts the next string.
  void add(std::string_view text = {});
  /// Makes the last one longer.
  void extend(std::string_view text);

 private:
  std::span<std::int64_t> spans_;
  std::span<char> characters_;
  std::size_t count_ = 0;
  std::size_t used_ = 0;
};

struct StringTensors {
  Tensor spans;
  Tensor characters;
};

StringTensors encode_strings(const Ints& shape, std::span<const std::string> strings);

/// Applies Unicode's simple case mapping to a text that is UTF-8.
void append_in_case(std::string& result, std::string_view text, bool is_upper);

}  // namespace tenon::detail
