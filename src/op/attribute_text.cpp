#include "op/attribute_text.hpp"

#include <charconv>

#include "op/attributes.hpp"

namespace tenon::detail {
namespace {

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

template <class T>
T parse_number(std::string_view text) {
  std::string_view digits = trimmed(text);
  if (digits.starts_with('+')) digits.remove_prefix(1);
  if (digits.ends_with('L')) digits.remove_suffix(1);
  T value{};
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (error != std::errc() || end != digits.data() + digits.size()) {
    fail(in_quotes(text), std::is_integral_v<T> ? " is not an integer" : " is not a number");
  }
  return value;
}

template <class T>
std::vector<T> parse_list(std::string_view text) {
  std::string_view rest = trimmed(text);
  if (rest == "None") return {};
  const bool is_bracketed = (rest.starts_with('(') && rest.ends_with(')')) ||
                            (rest.starts_with('[') && rest.ends_with(']'));
  if (!is_bracketed) return {parse_number<T>(rest)};
  std::vector<T> list;
  for (rest = trimmed(rest.substr(1, rest.size() - 2)); !rest.empty();) {
    const std::size_t comma = rest.find(',');
    list.push_back(parse_number<T>(rest.substr(0, comma)));
    rest = comma == std::string_view::npos ? "" : trimmed(rest.substr(comma + 1));
  }
  return list;
}

bool parse_truth(std::string_view text) {
  const std::string_view word = trimmed(text);
  if (word == "true" || word == "True" || word == "1") return true;
  if (word == "false" || word == "False" || word == "0") return false;
  fail(in_quotes(text), " is neither true nor false");
}

}  // namespace

AttributeValue parse_attribute(std::string_view text, const AttributeValue& prototype) {
  return std::visit(
      [&]<class T>(const T& /*prototype*/) -> AttributeValue {
        if constexpr (std::is_same_v<T, bool>) {
          return parse_truth(text);
        } else if constexpr (Number<T>) {
          return parse_number<T>(text);
        } else if constexpr (NumberList<T>) {
          return parse_list<typename T::value_type>(text);
        } else if constexpr (std::is_same_v<T, std::string>) {
          return std::string(text);
        } else {
          fail("a tensor or a graph cannot be given as text");
        }
      },
      prototype);
}

std::optional<std::string> attribute_text(const AttributeValue& value) {
  return std::visit(
      [&]<class T>(const T& held) -> std::optional<std::string> {
        if constexpr (std::is_same_v<T, Tensor> || std::is_same_v<T, Subgraph>) {
          return std::nullopt;
        } else if constexpr (std::is_same_v<T, std::vector<double>>) {
          return concat("[", join(held, ","), "]");
        } else if constexpr (std::is_same_v<T, double> || std::is_same_v<T, std::string>) {
          return concat(held);
        } else {
          return to_string(value);
        }
      },
      value);
}

}  // namespace tenon::detail
