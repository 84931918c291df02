#pragma once

#include <memory>

#include <tenon/core/isa.hpp>

#include "engine/engines.hpp"

namespace tenon::detail {

/// The CPU engines for an instruction set that this processor has. `threads` counts the caller.
std::shared_ptr<const Engines> cpu_engines(Isa isa, int threads);

/// How many cores this process may run on.
int available_cores();

}  // namespace tenon::detail
