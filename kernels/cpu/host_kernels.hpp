#pragma once

#include "cpu/simd.hpp"

namespace tenon::detail {

/// `engine/calls.hpp` says why some calls point to their kernels.
template <class Call>
struct HostKernels {
  /// Null for a shortcut.
  Step (*portable)(const Call&, const kernels::Workers&, Scratch&);
  /// Null if there is none.
  Step (*tuned)(const Call&, const kernels::simd::Target&, Scratch&) = nullptr;
  /// The tuned kernel as a link of a chain, or null if it cannot be one.
  kernels::simd::SharedKernel (*link)(const Call&, const kernels::simd::Target&,
                                      Scratch&) = nullptr;
};

}  // namespace tenon::detail
