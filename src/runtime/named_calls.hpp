#pragma once

/// Turns the operators that stay whole (see `pass/whole.hpp`) into a back end's shortcuts.

#include "engine/shortcuts.hpp"
#include "op/lowering.hpp"

namespace tenon::detail {

/// The one call that does the work of a whole operator, if there is one for these operands.
std::optional<Shortcut> named_call_for(const Op& op, const Lowering& node);

}  // namespace tenon::detail
