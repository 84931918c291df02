#pragma once

#include "cuda/generated/compiler.hpp"
#include "cuda/loops/printer.hpp"

namespace tenon::detail::kernels::cuda {

/// A loop program as launches. It serves all values of the open sizes at which no loop is empty.
struct LoopSchedule {
  /// A kernel, and a slower form of it that is compiled only if an array turns out to be
  /// misaligned. That is null if alignment does not matter.
  struct Forms {
    Compiler::Kernel* usual;
    Compiler::Kernel* misaligned;
  };
  /// Kernels that run in turn: once, or at each of so many steps.
  struct Phase {
    std::vector<PrintedKernel> kernels;
    Id steps = none;
    bool backwards = false;
    /// By kernel.
    std::vector<Forms> forms{};
  };

  LoopSchedule(loops::Program original, Compiler& compiler);

  loops::Program program;
  /// By array.
  std::vector<loops::Lifetime> lifetimes;
  std::vector<Phase> phases;
};

}  // namespace tenon::detail::kernels::cuda
