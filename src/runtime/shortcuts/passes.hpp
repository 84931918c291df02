#pragma once

#include <tenon/graph/rule.hpp>

#include "engine/shortcuts.hpp"

namespace tenon::detail {

/// Softmax, layer normalisation and attention, as compositions and exporters spell them out.
std::vector<Rule> idioms();

}  // namespace tenon::detail
