#include <tenon/runtime/backend.hpp>

#include "cpu/engines.hpp"
#include "portable/cores.hpp"

namespace tenon {

std::string to_string(const Backend& backend) { return backend.engines().description(); }

Backend cpu(const CpuOptions& options) {
  constexpr int max_threads = 1024;
  require(options.threads >= 0 && options.threads <= max_threads, "threads must be from 0 to ",
          max_threads, ", got ", options.threads);
  return Backend(detail::cpu_engines(
      options.isa.value_or(supported_isas().back()),
      options.threads > 0 ? options.threads : detail::available_cores(), options.winograd,
      options.pool, {options.dot_products, options.round_activations}));
}

}  // namespace tenon
