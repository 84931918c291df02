#pragma once

#include <tenon/ops/attention.hpp>

#include "engine/shortcuts.hpp"

namespace tenon::detail {

/// Attention with its first output alone. The others are large, so memory is planned for this.
struct PlannedAttention : ops::Attention {
  static constexpr auto sig =
      signature({.name = "Attention",
                 .types = {"M: {bool, f32}"},
                 .inputs = {"query: f32", "key: f32", "value: f32", "mask?: M", "past_keys?: f32",
                            "past_values?: f32", "lengths?: i64", "starts?: i64"},
                 .outputs = {"y: f32"}});

  /// The runtime reaches the kernel through this, so only programs that use the operator link it.
  const HostKernels<AttentionCall>* host = &AttentionCall::host_kernels;

  void first_output_alone() const = delete;
  void infer(Inference& types) const;
  AnyValue compose(AnyValue query, AnyValue key, AnyValue value, AnyValue mask, AnyValue past_keys,
                   AnyValue past_values, AnyValue lengths, AnyValue starts) const;
};

}  // namespace tenon::detail
