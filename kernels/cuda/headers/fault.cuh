#pragma once

#include "cuda/headers/scalars.cuh"

/// Where a kernel leaves an error for the host, which reports it when the run ends.
struct FaultLine {
  /// The device's side of `IndexFault` in `device/movement.hpp`.
  struct Fault {
    i32 has_happened;
    const void* task;
    i64 index;
    i64 extent;
  };
  Fault* fault;
  const void* task;

  __device__ void report(i64 index, i64 extent) const {
    if (fault->has_happened == 0) *fault = {1, task, index, extent};
  }
};
