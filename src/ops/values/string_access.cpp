#include "ops/values/string_access.hpp"

#include <algorithm>
#include <clocale>
#include <cstring>
#include <cwctype>

#include <boost/locale/utf.hpp>

#include "op/attributes.hpp"

namespace tenon::detail {
namespace {

namespace utf = boost::locale::utf;
using Utf8 = utf::utf_traits<char>;

bool is_ascii(char byte) { return static_cast<unsigned char>(byte) < 0x80; }

/// A start must leave its span positive.
void check_character_count(std::size_t count) {
  require(count < span_unit / 2, "an array of strings holds less than 2 GB");
}

/// The C library has Unicode's tables in any locale of UTF-8. The process's own is left alone.
locale_t unicode_locale() {
  static const locale_t locale = [] {
    const locale_t plain = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    return plain != nullptr ? plain : newlocale(LC_CTYPE_MASK, "en_US.UTF-8", nullptr);
  }();
  if (locale == nullptr) throw Unsupported("changing case beyond ASCII needs the locale C.UTF-8");
  return locale;
}

}  // namespace

bool is_utf8(std::string_view text) {
  constexpr std::uint64_t high_bits = 0x8080808080808080;
  const char* end = text.data() + text.size();
  for (const char* next = text.data(); next != end;) {
    // Most text is ASCII, which is passed over a word at a time.
    std::uint64_t word = high_bits;
    if (end - next >= 8) std::memcpy(&word, next, sizeof word);
    if ((word & high_bits) == 0) {
      next += sizeof word;
      continue;
    }
    const utf::code_point point = Utf8::decode(next, end);
    if (point == utf::illegal || point == utf::incomplete) return false;
  }
  return true;
}

StringReader::StringReader(const RawTensor& spans, const RawTensor& characters)
    : spans_(elements_as<const std::int64_t>(spans)),
      characters_(static_cast<const char*>(characters.data), product(*characters.shape)) {
  check_character_count(characters_.size());
}

std::string_view StringReader::bytes(std::int64_t i) const {
  const std::int64_t start = spans_[i] / span_unit;
  const std::int64_t length = spans_[i] % span_unit;
  require(spans_[i] >= 0 && start + length <= std::ssize(characters_), "the span of string ", i,
          " lies outside the characters");
  return characters_.substr(start, length);
}

std::string_view StringReader::operator[](std::int64_t i) const {
  constexpr std::size_t most_shown = 40;
  const std::string_view text = bytes(i);
  if (!is_utf8(text))
    fail("string ", i, " is not valid UTF-8: ", in_quotes(text.substr(0, most_shown)));
  return text;
}

StringWriter::StringWriter(const RawTensor& spans, const RawTensor& characters)
    : spans_(elements_as<std::int64_t>(spans)), characters_(elements_as<char>(characters)) {
  check_character_count(characters_.size());
  std::ranges::fill(characters_, '\0');
}

void StringWriter::add(std::string_view text) {
  require(count_ < spans_.size(), "there are more than ", spans_.size(), " strings");
  spans_[count_++] = static_cast<std::int64_t>(used_) * span_unit;
  extend(text);
}

void StringWriter::extend(std::string_view text) {
  require(text.size() <= characters_.size() - used_, "the strings need more than ",
          characters_.size(), " bytes");
  std::ranges::copy(text, characters_.data() + used_);
  used_ += text.size();
  spans_[count_ - 1] += std::ssize(text);
}

StringTensors encode_strings(const Ints& shape, std::span<const std::string> strings) {
  require(Shape(shape).element_count() == std::ssize(strings), "shape ", shape, " does not hold ",
          strings.size(), " strings");
  std::int64_t total = 0;
  for (const std::string& text : strings) total += std::ssize(text);
  StringTensors tensors{Tensor::uninitialised(DType::i64, shape),
                        Tensor::uninitialised(DType::u8, {total})};
  StringWriter writer(raw(tensors.spans), raw(tensors.characters));
  for (const std::string& text : strings) writer.add(text);
  return tensors;
}

void append_in_case(std::string& result, std::string_view text, bool is_upper) {
  const char first_changed = is_upper ? 'a' : 'A';
  const char* end = text.data() + text.size();
  for (const char* next = text.data(); next != end;) {
    if (is_ascii(*next)) {
      const char byte = *next++;
      const bool changes = byte >= first_changed && byte < first_changed + 26;
      result += static_cast<char>(changes ? byte ^ ('a' - 'A') : byte);
      continue;
    }
    const utf::code_point point = Utf8::decode_valid(next);
    const locale_t locale = unicode_locale();
    Utf8::encode(is_upper ? towupper_l(point, locale) : towlower_l(point, locale),
                 std::back_inserter(result));
  }
}

}  // namespace tenon::detail
