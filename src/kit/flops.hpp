#pragma once

#include "kit/invocation.hpp"

namespace tenon::detail::kit {

/// Counts the floating-point operations that the kernels are asked for in one optimised run.
double count_flops(const Graph& graph, const Tensors& inputs);

}  // namespace tenon::detail::kit
