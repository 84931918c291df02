#pragma once

#include <tenon/graph/rule.hpp>

namespace tenon::detail {

/// If a graph has the attribute of this name, it is told of each rule that applies.
inline const char* const rule_listener = "tenon/rule_listener";
using RuleListener = std::function<void(const Rule&)>;

}  // namespace tenon::detail
