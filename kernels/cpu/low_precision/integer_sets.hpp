#pragma once

/// Loops on bytes are compiled for more instruction sets than those on floats are, since each of
/// those has an optional extension for dot products.

#include "cpu/simd.hpp"

namespace tenon::detail::kernels::simd {

/// One table of loops for each set. Those that the architecture lacks are null.
template <class Loops>
struct BySet {
  const Loops* baseline = nullptr;
  const Loops* avx2 = nullptr;
  const Loops* avx_vnni = nullptr;
  const Loops* avx512 = nullptr;
  const Loops* avx512_vnni = nullptr;
  const Loops* neon_dot = nullptr;

  const Loops& of(const Target& target) const {
    const bool has_dot = target.low_precision.dot_products;
    switch (target.isa) {
      case Isa::avx2: return has_dot ? *avx_vnni : *avx2;
      case Isa::avx512: return has_dot ? *avx512_vnni : *avx512;
      case Isa::neon: return has_dot ? *neon_dot : *baseline;
      default: return *baseline;
    }
  }
};

// Each set defines its table as `SET::name`. This declares those, and `name` as their `BySet`.
#define TENON_IN_SET(set, Loops, name) \
  namespace set {                      \
  extern const Loops name;             \
  }
#if defined(__x86_64__)
#define TENON_BY_SET(Loops, name)                                                    \
  TENON_IN_SET(baseline, Loops, name)                                                \
  TENON_IN_SET(avx2, Loops, name)                                                    \
  TENON_IN_SET(avx_vnni, Loops, name)                                                \
  TENON_IN_SET(avx512, Loops, name)                                                  \
  TENON_IN_SET(avx512_vnni, Loops, name)                                             \
  inline constexpr BySet<Loops> name {                                               \
    &baseline::name, &avx2::name, &avx_vnni::name, &avx512::name, &avx512_vnni::name \
  }
#elif defined(__aarch64__)
#define TENON_BY_SET(Loops, name)     \
  TENON_IN_SET(baseline, Loops, name) \
  TENON_IN_SET(neon_dot, Loops, name) \
  inline constexpr BySet<Loops> name { .baseline = &baseline::name, .neon_dot = &neon_dot::name }
#else
#define TENON_BY_SET(Loops, name) inline constexpr BySet<Loops> name
#endif

}  // namespace tenon::detail::kernels::simd
