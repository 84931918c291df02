#pragma once

#include <tenon/core/isa.hpp>
#include <tenon/ops/sequences/linear_attention.hpp>

#include "cpu/linear_attention/loops.hpp"

namespace tenon::detail {

using StripLoop = void (*)(const kernels::simd::StateStrip&);
StripLoop strip_loop_for(Isa isa);

/// LinearAttention in f32 as one threaded kernel. Only `compile` makes it, for a tuned CPU.
struct LinearAttentionKernel {
  static constexpr auto sig = signature(
      {.name = "LinearAttentionKernel",
       .inputs = {"query: f32[batch, steps, heads, queries, size]",
                  "key: f32[batch, steps, heads, size]", "value: f32[batch, steps, heads, width]",
                  "past?: f32[batch, heads, size, width]", "decay?: f32[batch, steps, heads, rows]",
                  "rate?: f32[batch, steps, rates]"},
       .outputs = {"y: f32[batch, steps, heads, queries, width]",
                   "state: f32[batch, heads, size, width]"}});

  void infer(Inference& types) const;
  ScratchSizes scratch(const Ports& ports) const;
  static void compute_raw(const void* self, std::span<const RawTensor> inputs,
                          std::span<const RawTensor> outputs, Workspace& workspace);
};

}  // namespace tenon::detail
