#pragma once

#include <tenon/ops/attention.hpp>

#include "engine/shortcuts.hpp"

namespace tenon::detail {

/// Attention with its first output alone. The others are large, so memory is planned for this.
struct PlannedAttention : ops::Attention {
  static constexpr auto sig =
      signature({.name = "Attention",
                 .types = {"T: floats", "M: {bool, floats}"},
                 .inputs = {"query: T", "key: T", "value: T", "mask?: M", "past_keys?: T",
                            "past_values?: T", "lengths?: i64", "starts?: i64"},
                 .outputs = {"y: T"}});

  /// The runtime reaches the kernel through this, so only programs that use the operator link it.
  const HostKernels<AttentionCall>* host = &AttentionCall::host_kernels;

  void first_output_alone() const = delete;
  void infer(Inference& types) const;
  AnyValue compose(AnyValue query, AnyValue key, AnyValue value, AnyValue mask, AnyValue past_keys,
                   AnyValue past_values, AnyValue lengths, AnyValue starts) const;
};

}  // namespace tenon::detail
