#pragma once

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace tenon::cli {

using Json = nlohmann::ordered_json;

/// A name from a model need not be valid UTF-8, so bad bytes are replaced.
inline std::string json_text(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

inline void print_json(const Json& json) { fmt::print("{}\n", json_text(json)); }

}  // namespace tenon::cli
