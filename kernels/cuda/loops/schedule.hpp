#pragma once

#include "cuda/loops/printer.hpp"

namespace tenon::detail::kernels::cuda {

/// A loop program as launches. It serves all values of the open sizes at which no loop is empty.
struct LoopSchedule {
  /// Kernels that run in turn: once, or at each of so many steps.
  struct Phase {
    std::vector<PrintedKernel> kernels;
    Id steps = none;
    bool backwards = false;
  };

  explicit LoopSchedule(loops::Program original);

  loops::Program program;
  /// By array.
  std::vector<loops::Lifetime> lifetimes;
  std::vector<Phase> phases;
};

}  // namespace tenon::detail::kernels::cuda
