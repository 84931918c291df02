#pragma once

/// Data movement, which depends on the size of an element and not on its type.

#include "cpu/workers.hpp"

namespace tenon::detail::kernels {

Step prepare_copy(const CopyCall& call, const Workers& workers);
Step prepare_gather(const GatherCall& call, const Workers& workers);

}  // namespace tenon::detail::kernels
