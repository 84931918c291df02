#pragma once

/// The part of a map that does not depend on its formula. Sizes and strides are data, so one kernel
/// serves them all. Axes are listed from the innermost.

#include "cuda/headers/memory.cuh"

/// The positions of a map, in packs along its innermost axis.
template <int Rank>
struct Walk {
  i64 packs;
  i64 row_length;
  /// How many axes are left once neighbours are merged.
  i64 rank;
  /// The first counts packs.
  Divisor sizes[Rank];
};

template <class T, int Rank>
struct View {
  T* data;
  i64 strides[Rank];
};

/// One pack of `Width` positions.
template <int Width, int Rank>
struct Cursor {
  i64 position[Rank];
  i64 count;

  __device__ __forceinline__ Cursor(const Walk<Rank>& walk, i64 pack) {
#pragma unroll
    for (int axis = 0; axis < Rank; ++axis) {
      position[axis] = pack;
      if (axis + 1 < walk.rank) {
        position[axis] = walk.sizes[axis].peel(pack);
      } else {
        pack = 0;
      }
    }
    position[0] *= Width;
    count = walk.row_length - position[0];
  }

  template <class T>
  __device__ __forceinline__ T* at(const View<T, Rank>& view) const {
    T* data = view.data;
#pragma unroll
    for (int axis = 0; axis < Rank; ++axis) data += position[axis] * view.strides[axis];
    return data;
  }
  template <class Lane, class T>
  __device__ __forceinline__ void read(Lane* values, const View<T, Rank>& view) const {
    load<Width>(values, at(view), view.strides[0], count);
  }
  template <class Lane, class T>
  __device__ __forceinline__ void write(const Lane* values, const View<T, Rank>& view) const {
    store<Width>(values, at(view), view.strides[0], count);
  }
};
