#pragma once

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace tenon::cli {

using Json = nlohmann::ordered_json;

/// A name from a model need not be valid UTF-8, so bad bytes are replaced.
inline void print_json(const Json& json) {
  fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

}  // namespace tenon::cli
