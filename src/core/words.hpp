#pragma once

/// The tokens of the texts that hold formulas and loop programs.

#include <charconv>
#include <optional>
#include <ranges>
#include <string_view>

#include <tenon/core/recycled.hpp>

namespace tenon::detail::words {

/// It leaves out empty parts.
inline RecycledVector<std::string_view> split(std::string_view text, char separator) {
  RecycledVector<std::string_view> parts;
  for (const auto part : std::views::split(text, separator)) {
    if (!part.empty()) parts.emplace_back(part.begin(), part.end());
  }
  return parts;
}

template <class Number>
std::optional<Number> number_in(std::string_view word) {
  Number value{};
  const char* end = std::to_address(word.end());
  const auto [stop, error] = std::from_chars(std::to_address(word.begin()), end, value);
  return error == std::errc() && stop == end ? std::optional(value) : std::nullopt;
}

}  // namespace tenon::detail::words
