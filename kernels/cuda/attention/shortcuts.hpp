#pragma once

/// The shortcuts that a GPU has. `docs/attention.md` describes them.

#include "cuda/resources.hpp"
#include "engine/shortcuts.hpp"

namespace tenon::detail::kernels::cuda {

Step prepare(const AttentionCall& call, Resources& resources, Scratch& scratch);
Step prepare(const FlexAttentionCall& call, Resources& resources, Scratch& scratch);
Step prepare_gradient(const FlexAttentionCall& call, Resources& resources, Scratch& scratch);

Step prepare(const RotaryCall& call, Resources& resources, Scratch& scratch);
Step prepare(const WriteStepCall& call, Resources& resources, Scratch& scratch);

}  // namespace tenon::detail::kernels::cuda
