#pragma once

/// The tuned kernels, for f32 calls whose inputs are not empty.

#include "simd/inner_loops.hpp"
#include "simd/packing.hpp"

namespace tenon::detail::kernels::simd {

/// What a back end lends to a kernel while it is prepared.
struct Target {
  const InnerLoops& inner;
  const BlockLoops& loops;
  const Workers& workers;
  PackingCache& packings;
};

Step prepare(const ReduceCall& call, const Target& target, Scratch& scratch);
Step prepare(const MatMulCall& call, const Target& target, Scratch& scratch);
Step prepare(const ConvCall& call, const Target& target, Scratch& scratch);
Step prepare(const PoolCall& call, const Target& target, Scratch& scratch);

/// For a convolution with one input and one output channel in each group.
Step prepare_depthwise(const ConvCall& call, const Target& target, Scratch& scratch);

}  // namespace tenon::detail::kernels::simd
