#pragma once

#include <memory>

#include <tenon/core/isa.hpp>
#include <tenon/core/thread_pool.hpp>

#include "engine/engines.hpp"

namespace tenon::detail {

/// As in `CpuOptions`.
struct LowPrecision {
  bool dot_products = true;
  bool round_activations = false;
};

/// The CPU engines for an instruction set that this processor has. `threads` counts the caller.
std::shared_ptr<const Engines> cpu_engines(Isa isa, int threads, bool winograd = false,
                                           const ThreadPool& pool = {},
                                           LowPrecision low_precision = {});
/// Likewise, on these workers.
std::shared_ptr<const Engines> cpu_engines(Isa isa, const kernels::Workers& workers, bool winograd,
                                           LowPrecision low_precision = {});

/// Whether this processor has the set's extension for dot products of bytes.
bool has_dot_products(Isa isa);

}  // namespace tenon::detail
