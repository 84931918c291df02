#pragma once

#include <nlohmann/json.hpp>

#include <tenon/core/error.hpp>

namespace tenon::detail {

/// From UTF-8, or from the UTF-16 that PowerShell and Notepad write.
inline nlohmann::json parse_json(std::string_view text) {
  try {
    const bool is_big_endian = text.starts_with("\xFE\xFF");
    if (!is_big_endian && !text.starts_with("\xFF\xFE")) return nlohmann::json::parse(text);
    std::u16string units(text.size() / 2, 0);
    text.copy(reinterpret_cast<char*>(units.data()), 2 * units.size());
    for (char16_t& unit : units) unit = is_big_endian ? __builtin_bswap16(unit) : unit;
    return nlohmann::json::parse(units);
  } catch (const nlohmann::json::exception& error) {
    const std::string_view message = error.what();
    fail("it is not valid JSON:", message.substr(message.find(']') + 1));
  }
}

}  // namespace tenon::detail
