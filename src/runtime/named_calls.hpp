#pragma once

/// Turns the operators that stay whole (see `pass/whole.hpp`) into a back end's shortcuts.

#include "engine/shortcuts.hpp"
#include "op/lowering.hpp"

namespace tenon::detail {

/// The one call that does the work of a whole operator, if there is one for these operands.
std::optional<Shortcut> named_call_on_cpu(const Op& op, const Lowering& node);
std::optional<Shortcut> named_call_on_gpu(const Op& op, const Lowering& node);

/// Whether a GPU has such a call, once the sizes of a plan are known.
bool stays_whole_on_gpu(const Op& op, const Ports& ports);

}  // namespace tenon::detail
