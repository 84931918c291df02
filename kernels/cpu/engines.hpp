#pragma once

#include <memory>

#include <tenon/core/isa.hpp>
#include <tenon/core/thread_pool.hpp>

#include "engine/engines.hpp"

namespace tenon::detail {

/// The CPU engines for an instruction set that this processor has. `threads` counts the caller.
std::shared_ptr<const Engines> cpu_engines(Isa isa, int threads, bool winograd = false,
                                           const ThreadPool& pool = {});

}  // namespace tenon::detail
