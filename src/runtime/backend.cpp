#include <tenon/runtime/backend.hpp>

#include "cpu/engines.hpp"
#include "portable/cores.hpp"

namespace tenon {
namespace {

int thread_count(const CpuOptions& options) {
  constexpr int max_threads = 1024;
  require(options.threads >= 0 && options.threads <= max_threads, "threads must be from 0 to ",
          max_threads, ", got ", options.threads);
  return options.threads > 0 ? options.threads : detail::available_cores();
}

}  // namespace

std::string to_string(const Backend& backend) { return backend.engines().description(); }

Backend cpu(const CpuOptions& options) {
  return Backend(detail::cpu_engines(options.isa.value_or(supported_isas().back()),
                                     thread_count(options), options.winograd, options.pool,
                                     {options.dot_products, options.round_activations}));
}

template <Isa Set>
Backend cpu(const CpuOptions& options) {
  require(options.isa.value_or(Set) == Set, "this program has only the ", Set, " kernels");
  return Backend(detail::cpu_engines<Set>(thread_count(options), options.winograd, options.pool,
                                          {options.dot_products, options.round_activations}));
}
template Backend cpu<Isa::portable>(const CpuOptions&);
template Backend cpu<Isa::baseline>(const CpuOptions&);
template Backend cpu<Isa::avx2>(const CpuOptions&);
template Backend cpu<Isa::avx512>(const CpuOptions&);
template Backend cpu<Isa::neon>(const CpuOptions&);

}  // namespace tenon
