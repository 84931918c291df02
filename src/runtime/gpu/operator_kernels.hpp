#pragma once

#include "runtime/device_passes.hpp"

namespace tenon::detail {

/// The GPU's kernel for a built-in operator whose body is a CPU kernel, or null. It knows operators
/// by their tags, so it links none of them.
BuiltinKernel cuda_kernel_of(const Op& op);

}  // namespace tenon::detail
