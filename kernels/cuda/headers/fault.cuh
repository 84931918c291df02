#pragma once

#include "cuda/headers/scalars.cuh"

/// Where the host looks for an error after a run. See `IndexFault` in `device/movement.hpp`.
struct FaultLine {
  struct Record {
    int has_happened;
    const void* task;
    i64 index;
    i64 extent;
  };

  Record* record;
  const void* task;

  /// The first report stays.
  __device__ void report(i64 index, i64 extent) const {
    if (record->has_happened || atomicExch(&record->has_happened, 1)) return;
    *record = {1, task, index, extent};
  }
};
