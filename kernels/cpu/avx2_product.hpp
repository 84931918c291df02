#pragma once

#include "cpu/inner_loops.hpp"

namespace tenon::detail::kernels::simd {

/// AVX2's product in f32, which AVX-512 borrows for few columns. It is a table of its own, so that
/// a program for AVX-512 alone links no more of that set.
extern const InnerLoops avx2_product;

}  // namespace tenon::detail::kernels::simd
