#pragma once

/// Non-maximum suppression. Each class of each image has a list of boxes, in the order of their
/// scores. A block takes a list, 64 boxes at a time: it compares them with the boxes that it has
/// kept and with each other, and then one thread reads off which of them stay. So it needs no table
/// of all pairs, and stops at the limit or at the first low score.

#include "cuda/headers/memory.cuh"

namespace suppression {

// As `std::min` and `std::max` do, these keep the first if either is NaN.
template <class T>
__device__ T lesser(T a, T b) {
  return b < a ? b : a;
}
template <class T>
__device__ T greater(T a, T b) {
  return a < b ? b : a;
}

template <class T>
struct alignas(16) Box {
  T low[2];
  T high[2];

  __device__ static Box from(const T* numbers, bool centred) {
    Box box;
    for (int axis = 0; axis < 2; ++axis) {
      const T a = centred ? numbers[axis] - numbers[axis + 2] / 2 : numbers[axis];
      const T b = centred ? numbers[axis] + numbers[axis + 2] / 2 : numbers[axis + 2];
      box.low[axis] = lesser(a, b);
      box.high[axis] = greater(a, b);
    }
    return box;
  }

  __device__ T area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  __device__ T intersection_over_union(const Box& other) const {
    T shared = 1;
    for (int axis = 0; axis < 2; ++axis) {
      shared *=
          greater<T>(lesser(high[axis], other.high[axis]) - greater(low[axis], other.low[axis]), 0);
    }
    return shared > 0 ? shared / (area() + other.area() - shared) : 0;
  }
};

/// A bit for each fits in a word.
constexpr int group_size = 64;

/// The boxes of a list that a block is deciding on.
template <class T>
struct Group {
  Box<T> boxes[group_size];
  i64 numbers[group_size];
  /// Not 0 if the box scores too low, or overlaps one that an earlier group kept.
  u32 is_out[group_size];
  /// The earlier boxes of this group that it overlaps.
  u64 overlaps[group_size];
  /// Its place among the boxes that the list keeps, or -1.
  i64 places[group_size];
  i64 kept;
};

template <class T>
struct KeepBest {
  const T* boxes;
  const T* scores;
  const i64* sorted;
  i64 lists;
  i64 classes;
  i64 size;
  /// The most boxes that a list may keep.
  i64 room;
  f64 max_overlap;
  f64 score_threshold;
  i64 centred;
  // For each list.
  Box<T>* kept_boxes;
  i64* kept_numbers;
  i64* counts;

  __device__ void run() const {
    __shared__ Group<T> group;
    for (i64 list = blockIdx.x; list < lists; list += gridDim.x) {
      i64 kept = 0;
      for (i64 first = 0; first < size && kept < room; first += group_size) {
        // NaN comes first, and is passed over.
        if (scores[list * size + sorted[list * size + first]] <= T(score_threshold)) break;
        if (threadIdx.x < group_size) load(group, list, first + threadIdx.x);
        __syncthreads();
        compare(group, kept_boxes + list * room, kept);
        __syncthreads();
        if (threadIdx.x == 0) decide(group, kept);
        __syncthreads();
        kept = group.kept;
        if (threadIdx.x < group_size && group.places[threadIdx.x] >= 0) {
          const i64 place = list * room + group.places[threadIdx.x];
          kept_boxes[place] = group.boxes[threadIdx.x];
          kept_numbers[place] = group.numbers[threadIdx.x];
        }
      }
      if (threadIdx.x == 0) counts[list] = kept;
    }
  }

  __device__ void load(Group<T>& group, i64 list, i64 rank) const {
    const i64 number = sorted[list * size + op::min(rank, size - 1)];
    group.boxes[threadIdx.x] = Box<T>::from(boxes + 4 * (list / classes * size + number), centred);
    group.numbers[threadIdx.x] = number;
    group.is_out[threadIdx.x] =
        rank >= size || !(scores[list * size + number] > T(score_threshold));
    group.overlaps[threadIdx.x] = 0;
  }

  /// Several threads share the comparisons of each box.
  __device__ void compare(Group<T>& group, const Box<T>* earlier, i64 kept) const {
    const int own = threadIdx.x % group_size;
    const int share = threadIdx.x / group_size;
    const int shares = blockDim.x / group_size;
    const Box<T> box = group.boxes[own];
    const T most = max_overlap;
    bool is_hidden = false;
    for (i64 i = share; i < kept && !is_hidden; i += shares)
      is_hidden = earlier[i].intersection_over_union(box) > most;
    if (is_hidden) atomicAdd(&group.is_out[own], 1U);
    u64 overlaps = 0;
    for (int i = share; i < own; i += shares)
      overlaps |= u64{group.boxes[i].intersection_over_union(box) > most} << i;
    // The shares have no bit in common.
    if (overlaps != 0) atomicAdd(&group.overlaps[own], overlaps);
  }

  __device__ void decide(Group<T>& group, i64 kept) const {
    u64 stay = 0;
#pragma unroll 8
    for (int i = 0; i < group_size; ++i) {
      const bool stays = kept < room && group.is_out[i] == 0 && (group.overlaps[i] & stay) == 0;
      stay |= u64{stays} << i;
      group.places[i] = stays ? kept++ : -1;
    }
    group.kept = kept;
  }
};

/// Joins the lists into rows of an image, a class and a box. `totals` are the running sums of their
/// counts.
struct JoinLists {
  i64 lists;
  Divisor classes;
  Divisor room;
  const i64* kept_numbers;
  const i64* totals;
  i64* rows;
  i64* count;

  __device__ void run() const {
    for (i64 index = thread_number(); index < lists * room.size; index += thread_count()) {
      i64 list = index;
      const i64 place = room.peel(list);
      const i64 row = (list == 0 ? 0 : totals[list - 1]) + place;
      if (row < totals[list]) {
        rows[3 * row + 1] = classes.peel(list);
        rows[3 * row] = list;
        rows[3 * row + 2] = kept_numbers[index];
      }
      if (index >= totals[lists - 1])
        rows[3 * index] = rows[3 * index + 1] = rows[3 * index + 2] = 0;
      if (index == 0) *count = totals[lists - 1];
    }
  }
};

}  // namespace suppression
