#pragma once

#include <tenon/graph/rule.hpp>

namespace tenon::detail {

/// A graph's attribute of this name is a `RuleListener`, which is called for each rule that is
/// applied. The test of random graphs uses it to show that every rule is reached.
inline const char* const rule_listener = "tenon/rule_listener";
using RuleListener = std::function<void(const Rule&)>;

}  // namespace tenon::detail
