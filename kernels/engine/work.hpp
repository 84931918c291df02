#pragma once

#include "engine/shortcuts.hpp"

namespace tenon::detail {

/// The operations that a call is defined by, whatever its kernel saves: one for each primitive, and
/// two for a multiply-add.
double count_flops(const Call& call);
double count_flops(const Shortcut& call);

}  // namespace tenon::detail
