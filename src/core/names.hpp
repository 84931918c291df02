#pragma once

/// Helpers for the ASCII names of operators, nodes and files.

#include <string>
#include <string_view>

namespace tenon::detail {

// Unlike those of <cctype>, these ignore the locale.
inline bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
inline bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
inline char lowered(char c) { return is_upper(c) ? static_cast<char>(c - 'A' + 'a') : c; }

/// Converts a name to snake case: MaxPool gives max_pool, RMSNorm gives rms_norm, and PRelu gives
/// prelu.
inline std::string snake_case(std::string_view name) {
  std::string result;
  for (std::size_t i = 0; i < name.size(); ++i) {
    const bool follows_word = i > 0 && (is_lower(name[i - 1]) || is_digit(name[i - 1]));
    const bool ends_capitals = i > 1 && is_upper(name[i - 2]) && is_upper(name[i - 1]) &&
                               i + 1 < name.size() && is_lower(name[i + 1]);
    if (is_upper(name[i]) && (follows_word || ends_capitals)) result += '_';
    result += lowered(name[i]);
  }
  return result;
}

}  // namespace tenon::detail
