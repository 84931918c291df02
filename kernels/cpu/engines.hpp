#pragma once

#include <memory>

#include <tenon/core/isa.hpp>
#include <tenon/core/thread_pool.hpp>

#include "engine/engines.hpp"

namespace tenon::detail {

namespace kernels::simd {
class PackingCache;
}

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

/// The same for one set, so that a program links no other's kernels.
template <Isa Set>
std::shared_ptr<const Engines> cpu_engines(int threads, bool winograd, const ThreadPool& pool,
                                           LowPrecision low_precision);

/// Those of the options that decide the bits of results, and how weights are packed.
struct CpuArithmetic {
  Isa isa;
  bool winograd;
  bool round_activations;
};

// These three take engines that `cpu_engines` has made.
CpuArithmetic arithmetic_of(const Engines& cpu);
kernels::simd::PackingCache& packings_of(const Engines& cpu);
/// Returns engines with the same instruction set and the same threads.
std::shared_ptr<const Engines> with_arithmetic(const Engines& cpu, const CpuArithmetic& arithmetic);

/// Whether this processor has the set's extension for dot products of bytes.
bool has_dot_products(Isa isa);

}  // namespace tenon::detail
