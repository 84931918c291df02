#include "cpu/engines.hpp"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace tenon {

std::vector<Isa> supported_isas() {
#if defined(__x86_64__)
  std::vector<Isa> isas{Isa::portable, Isa::baseline};
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("f16c"))
    return isas;
  isas.push_back(Isa::avx2);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw")) {
    isas.push_back(Isa::avx512);
  }
  return isas;
#elif defined(__aarch64__)
  return {Isa::portable, Isa::neon};
#else
  return {Isa::portable};
#endif
}

bool detail::has_dot_products([[maybe_unused]] Isa isa) {
#if defined(__x86_64__)
  if (isa == Isa::avx2) return __builtin_cpu_supports("avxvnni");
  return isa == Isa::avx512 && __builtin_cpu_supports("avx512vnni");
#elif defined(__aarch64__) && defined(__linux__)
  return isa == Isa::neon && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

std::string to_string(Isa isa) {
  constexpr const char* names[] = {"portable", "baseline", "avx2", "avx512", "neon"};
  return names[static_cast<int>(isa)];
}

}  // namespace tenon
