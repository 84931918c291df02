#include "scaffold/cpp_text.hpp"

#include <fmt/core.h>

#include "op/attributes.hpp"

namespace tenon::scaffold {
namespace {

constexpr std::string_view reserved_words =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t"
    " char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr"
    " constinit continue decltype default delete do double dynamic_cast else enum explicit export"
    " extern false float for friend goto if inline int long mutable namespace new noexcept not"
    " not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires"
    " return short signed sizeof static static_assert static_cast struct switch template this"
    " thread_local throw true try typedef typeid typename union unsigned using virtual void"
    " volatile wchar_t while xor xor_eq"
    " errno linux unix stdin stdout stderr NULL EOF NAN INFINITY ";

using detail::is_digit;
using detail::is_lower;
using detail::is_upper;

/// Returns why a name cannot be an identifier, or an empty text if it can.
std::string_view what_is_wrong(std::string_view name) {
  const auto is_letter = [](char c) { return is_upper(c) || is_lower(c); };
  const auto fits = [&](char c) { return is_letter(c) || is_digit(c) || c == '_'; };
  if (name.empty() || !is_letter(name[0]) || !std::ranges::all_of(name, fits)) {
    return "it must be an ASCII letter followed by letters, digits and underscores";
  }
  const bool is_reserved = reserved_words.find(fmt::format(" {} ", name)) != std::string_view::npos;
  return is_reserved || name.find("__") != std::string_view::npos ? "C++ reserves it" : "";
}

/// True at one of Unicode's line separators or bidirectional controls. They would make the source
/// look other than it compiles.
bool starts_with_layout_control(std::string_view text) {
  const std::string_view first = text.substr(0, 3);
  return (first >= "\u2028" && first <= "\xE2\x80\xAE") ||
         (first >= "\xE2\x81\xA6" && first <= "\xE2\x81\xA9");
}

}  // namespace

bool is_identifier(std::string_view name) { return what_is_wrong(name).empty(); }

void check_identifier(std::string_view name) {
  require(is_identifier(name), detail::in_quotes(name),
          " is not a valid C++ identifier: ", what_is_wrong(name));
}

std::string camel_case(std::string_view name) {
  std::string result;
  for (std::size_t i = 0; i < name.size(); ++i) {
    const bool is_raised = is_lower(name[i]) && (i == 0 || name[i - 1] == '_');
    if (name[i] != '_') result += is_raised ? static_cast<char>(name[i] - 'a' + 'A') : name[i];
  }
  return result;
}

std::string string_literal(std::string_view text, int indent) {
  std::string literal = "\"";
  std::size_t escape_until = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    if (starts_with_layout_control(text.substr(i))) escape_until = i + 3;
    if (byte == '\n') {
      literal += i + 1 < text.size() ? fmt::format("\\n\"\n{:{}}\"", "", indent) : "\\n";
    } else if (byte < ' ' || byte == 0x7F || i < escape_until) {
      literal += fmt::format("\\{:03o}", byte);
    } else {
      // Two question marks would begin a trigraph.
      if (byte == '"' || byte == '\\' || (byte == '?' && literal.back() == '?')) literal += '\\';
      literal += text[i];
    }
  }
  return literal + '"';
}

std::string fill(std::string_view pattern, const Substitutions& substitutions) {
  std::string text;
  for (std::size_t at = pattern.find('@'); at != std::string_view::npos; at = pattern.find('@')) {
    const std::size_t end = pattern.find('@', at + 1);
    if (end == std::string_view::npos) break;
    const auto found = substitutions.find(pattern.substr(at + 1, end - at - 1));
    // Meson's own placeholders, such as @INPUT@, stay as they are.
    text += found == substitutions.end() ? std::string(pattern.substr(0, end + 1))
                                         : std::string(pattern.substr(0, at)) + found->second;
    pattern.remove_prefix(end + 1);
  }
  return text += pattern;
}

}  // namespace tenon::scaffold
