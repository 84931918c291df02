#pragma once

/// Scatters of `updates[count, length]` into the rows of `x[size, length]`, which give what making
/// the updates one after another would.

#include "cuda/headers/fault.cuh"
#include "cuda/headers/memory.cuh"

namespace row_scatter {

struct Targets {
  const i64* rows;
  i64 count;
  i64 size;
  FaultLine faults;

  /// It is `size` for one that is out of range.
  __device__ i64 row_of(i64 update) const {
    const i64 row = rows[update];
    if (row >= -size && row < size) return row < 0 ? row + size : row;
    faults.report(row, size);
    return size;
  }
};

/// Notes the last update of each row, counting from 1. They start as zeros.
struct FindLastUpdates {
  Targets targets;
  u64* lasts;

  __device__ void run() const {
    for (i64 update = thread_number(); update < targets.count; update += thread_count()) {
      const i64 row = targets.row_of(update);
      if (row < targets.size) atomicMax(&lasts[row], static_cast<u64>(update) + 1);
    }
  }
};

/// A thread for each of the `count` elements of y.
template <class T>
struct TakeLastUpdates {
  i64 count;
  Divisor length;
  const u64* lasts;
  const T* x;
  const T* updates;
  T* y;

  __device__ void run() const {
    for (i64 index = thread_number(); index < count; index += thread_count()) {
      i64 row = index;
      const i64 column = length.peel(row);
      const i64 last = lasts[row];
      y[index] = last == 0 ? x[index] : updates[(last - 1) * length.size + column];
    }
  }
};

struct ResolveRows {
  Targets targets;
  i64* rows;

  __device__ void run() const {
    for (i64 update = thread_number(); update < targets.count; update += thread_count())
      rows[update] = targets.row_of(update);
  }
};

/// `sorted` lists the updates by their resolved `rows`. The thread of a row's first update combines
/// all of that row's into y, for one column.
template <class T, T (*Combine)(T, T)>
struct CombineUpdates {
  i64 count;
  i64 size;
  Divisor length;
  const i64* rows;
  const i64* sorted;
  const T* updates;
  T* y;

  __device__ void run() const {
    for (i64 index = thread_number(); index < count * length.size; index += thread_count()) {
      i64 rank = index;
      const i64 column = length.peel(rank);
      const i64 row = rows[sorted[rank]];
      if (row == size || (rank > 0 && rows[sorted[rank - 1]] == row)) continue;
      T value = y[row * length.size + column];
      for (; rank < count && rows[sorted[rank]] == row; ++rank)
        value = Combine(value, updates[sorted[rank] * length.size + column]);
      y[row * length.size + column] = value;
    }
  }
};

}  // namespace row_scatter
