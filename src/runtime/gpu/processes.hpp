#pragma once

/// What a GPU needs of `tenon-mpi`, which defines all of these.

#include "cuda/operators/calls.hpp"

namespace tenon::ops {
struct StartAllReduce;
struct FinishAllReduce;
}  // namespace tenon::ops

namespace tenon::detail {

/// Weak, so that other programs need no MPI. A program that has those operators has this too, since
/// it lies in the same file as their kernels.
[[gnu::weak]] kernels::cuda::ProcessGroup mpi_processes();

}  // namespace tenon::detail
