#pragma once

/// Data movement, which depends on the size of an element and not on its type.

#include "portable/workers.hpp"

namespace tenon::detail::kernels {

/// The position that an index of a GatherCall or ScatterCall names.
inline std::int64_t resolve_index(std::int64_t index, std::int64_t extent) {
  require(index >= -extent && index < extent, "index ", index,
          " is out of range for an axis of size ", extent);
  return index < 0 ? index + extent : index;
}

[[gnu::cold]] Step prepare_copy(const CopyCall& call, const Workers& workers);
[[gnu::cold]] Step prepare_zeros(const Operand& to, const Workers& workers);
[[gnu::cold]] Step prepare_gather(const GatherCall& call, const Workers& workers);

}  // namespace tenon::detail::kernels
