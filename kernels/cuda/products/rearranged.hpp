#pragma once

#include "cuda/resources.hpp"

namespace tenon::detail::kernels::cuda {

/// An operand in the layout that a kernel wants.
struct Rearranged {
  Operand operand;
  /// What each run must do first. Constants are rearranged once, on the host, and need nothing.
  RecycledVector<Step> steps{};

  Step then(Step step) &&;
};

/// The view as a dense operand of `shape`, with zeros wherever that is larger.
Rearranged rearranged(const Operand& view, const Ints& shape, Resources& resources,
                      Scratch& scratch);

}  // namespace tenon::detail::kernels::cuda
