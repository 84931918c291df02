#pragma once

#include "loops/machine.hpp"

namespace tenon::detail::kernels::simd {

/// These are not among the `InnerLoops`, so that only programs with loop programs link them.
extern const loops::VectorMachines baseline_machines;
extern const loops::VectorMachines avx2_machines;
extern const loops::VectorMachines avx512_machines;

}  // namespace tenon::detail::kernels::simd
