#pragma once

/// Steps that call kernel-form bodies. Each keeps its table of tensors in the host's scratch space,
/// so that it allocates nothing.

#include <tenon/op/registry.hpp>

#include "engine/engines.hpp"

namespace tenon::detail {

struct NodeOperands {
  RecycledVector<std::optional<Operand>> inputs;
  RecycledVector<Operand> outputs;
};

Step host_kernel_step(const Op& op, const Registry& registry, const NodeOperands& operands,
                      const Engines& engines, Scratch& host_scratch);

bool has_device_kernel(const Op& op, const Registry& registry);
Step device_kernel_step(const Op& op, const Registry& registry, NodeOperands operands,
                        const Engines& engines, Scratch& host_scratch);

}  // namespace tenon::detail
