#pragma once

#include "print/kernel.hpp"

namespace tenon::detail::kernels::cuda {

using loops::Id;
using loops::Ids;
using loops::none;
using print::is_known_to_host;
using print::likely_volume;
using print::LoopKernel;
using print::TeamAxis;
using print::value_on_host;

struct PrintedKernel {
  /// It needs a `constexpr bool is_aligned` before it. Its parameters are the position in time, the
  /// number of tasks, a `FaultLine`, `Ints::capacity()` open sizes, and the `arrays`.
  std::string text;
  int threads;
  int team;
  Ids grid;
  std::vector<int> arrays;
  /// What `is_aligned` says of: that they start at a multiple of 16 bytes.
  std::set<int> aligned_arrays;
  /// A rough estimate of its time on a large GPU, to choose among schedules.
  double cycles;
};

/// The text is only right for sizes at which no count that the host knows is zero.
PrintedKernel print_kernel(const loops::Program& program, const LoopKernel& kernel,
                           const std::vector<loops::Lifetime>& lifetimes);

}  // namespace tenon::detail::kernels::cuda
