#include <tenon/core/isa.hpp>

namespace tenon {

std::vector<Isa> supported_isas() {
#if defined(__x86_64__)
  std::vector<Isa> isas{Isa::portable, Isa::baseline};
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return isas;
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

std::string to_string(Isa isa) {
  constexpr const char* names[] = {"portable", "baseline", "avx2", "avx512", "neon"};
  return names[static_cast<int>(isa)];
}

}  // namespace tenon
