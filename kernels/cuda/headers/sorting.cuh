#pragma once

/// A merge sort of each row of a matrix, which keeps only the first few of a row if that is all
/// that is wanted. Blocks sort tiles in shared memory, and later launches merge the sorted runs in
/// pairs.
///
/// What is sorted is a key with its position. No two are equal, so the order is the stable one.

#include "cuda/headers/memory.cuh"

namespace sorting {

template <class Key>
constexpr Key sign_bit = Key{1} << (8 * sizeof(Key) - 1);

/// An unsigned integer that orders as the value does. NaN is the largest, and -0 equals 0.
template <class Key, class T>
__device__ Key key_of(T value) {
  if constexpr (is_same<T, f16> || is_same<T, bf16>) {
    return key_of<Key>(convert<f32>(value));
  } else if constexpr (is_real<T>) {
    if (value != value) return ~Key{0};
    const T signless = value == 0 ? T{0} : value;
    Key bits;
    if constexpr (is_same<T, f32>) {
      bits = __float_as_uint(signless);
    } else {
      bits = __double_as_longlong(signless);
    }
    return (bits & sign_bit<Key>) != 0 ? ~bits : bits | sign_bit<Key>;
  } else {
    constexpr bool is_signed = static_cast<i64>(static_cast<T>(-1)) < 0 && !is_same<T, u64>;
    return static_cast<Key>(value) ^ (is_signed ? sign_bit<Key> : 0);
  }
}

/// The order of the elements of `x[rows, size, length]`. An element is `length` numbers, which are
/// compared one after another. If `IsWide`, there may be more than one, but only one row.
template <class T, class Key, bool IsWide>
struct Order {
  struct alignas(2 * sizeof(Key)) Item {
    Key key;
    u32 position;
  };
  static constexpr u32 nowhere = ~0U;

  const T* x;
  i64 size;
  i64 length;
  i64 descending;

  /// It comes after every element.
  __device__ static Item padding() { return {~Key{0}, nowhere}; }

  __device__ Item item(i64 row, i64 position) const {
    if (position >= size) return padding();
    const Key key = length == 0 ? 0 : key_of<Key>(x[(row * size + position) * length]);
    return {descending ? ~key : key, static_cast<u32>(position)};
  }

  /// Negative, zero or positive, for two elements of the first row.
  __device__ int compare(i64 a, i64 b) const {
    for (i64 i = 0; i < length; ++i) {
      const Key first = key_of<Key>(x[a * length + i]);
      const Key second = key_of<Key>(x[b * length + i]);
      if (first != second) return first < second ? -1 : 1;
    }
    return 0;
  }

  __device__ bool is_before(Item a, Item b) const {
    if (a.key != b.key) return a.key < b.key;
    if (IsWide && a.position != nowhere && b.position != nowhere) {
      if (const int sign = compare(a.position, b.position)) return sign < 0;
    }
    return a.position < b.position;
  }
};

/// Sorted runs of one length, with `per_row` for each row. The last launch leaves one for each, and
/// writes only its positions.
template <class Item>
struct Runs {
  void* data;
  Divisor length;
  Divisor per_row;

  __device__ void write(i64 index, Item item) const {
    if (per_row.size == 1) {
      static_cast<i64*>(data)[index] = item.position;
    } else {
      static_cast<Item*>(data)[index] = item;
    }
  }
};

/// A bitonic sort of `count` runs of `1 << log_width` elements. A tile may hold many short ones.
template <class Order, int Tile>
struct SortTiles {
  using Item = typename Order::Item;

  Order order;
  i64 count;
  i64 log_width;
  Runs<Item> to;

  __device__ void run() const {
    __shared__ Item tile[Tile];
    const int shift = log_width;
    const int width = 1 << shift;
    const i64 runs_in_tile = Tile >> shift;
    for (i64 first = blockIdx.x * runs_in_tile; first < count; first += gridDim.x * runs_in_tile) {
      const int used = op::min(runs_in_tile, count - first) << shift;
      for (int i = threadIdx.x; i < used; i += blockDim.x) {
        i64 row = first + (i >> shift);
        const i64 part = to.per_row.peel(row);
        tile[i] = order.item(row, part * width + (i & (width - 1)));
      }
      __syncthreads();
      sort(tile, used, width);
      for (int i = threadIdx.x; i < used; i += blockDim.x) {
        const int rank = i & (width - 1);
        if (rank < to.length.size)
          to.write((first + (i >> shift)) * to.length.size + rank, tile[i]);
      }
      __syncthreads();
    }
  }

  __device__ void sort(Item* tile, int used, int width) const {
    for (int span = 2; span <= width; span *= 2) {
      for (int stride = span / 2; stride > 0; stride /= 2) {
        for (int pair = threadIdx.x; pair < used / 2; pair += blockDim.x) {
          const int low = 2 * pair - (pair & (stride - 1));
          const Item a = tile[low];
          const Item b = tile[low + stride];
          const bool rises = (low & span & (width - 1)) == 0;
          if (order.is_before(b, a) != rises) continue;
          tile[low] = b;
          tile[low + stride] = a;
        }
        __syncthreads();
      }
    }
  }
};

/// A thread for each of `count` results. A binary search tells it how many of those before its own
/// come from each of the two runs.
template <class Order>
struct MergeRuns {
  using Item = typename Order::Item;

  Order order;
  i64 count;
  Runs<Item> from;
  Runs<Item> to;

  __device__ void run() const {
    for (i64 index = thread_number(); index < count; index += thread_count()) {
      i64 row = index;
      const i64 rank = to.length.peel(row);
      const i64 part = 2 * to.per_row.peel(row);
      const i64 length = from.length.size;
      const Item* a =
          static_cast<const Item*>(from.data) + (row * from.per_row.size + part) * length;
      if (part + 1 < from.per_row.size) {
        to.write(index, merged(a, a + length, length, rank));
      } else {
        to.write(index, rank < length ? a[rank] : Order::padding());
      }
    }
  }

  __device__ Item merged(const Item* a, const Item* b, i64 length, i64 rank) const {
    i64 low = op::max<i64>(rank - length, 0);
    for (i64 high = op::min(rank, length); low < high;) {
      const i64 middle = (low + high) / 2;
      if (order.is_before(b[rank - 1 - middle], a[middle])) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    const i64 rest = rank - low;
    if (low == length) return b[rest];
    if (rest == length) return a[low];
    return order.is_before(b[rest], a[low]) ? b[rest] : a[low];
  }
};

/// Sorted elements, of which the equal ones form a group. The groups are numbered in sorted order,
/// or in that of their first members.
template <class Order>
struct Groups {
  Order order;
  const i64* sorted;
  i64 keeps_sorted_order;

  __device__ bool starts_at(i64 rank) const {
    return rank == 0 || rank == order.size || order.compare(sorted[rank - 1], sorted[rank]) != 0;
  }
  __device__ i64 start_of(i64 rank) const {
    i64 low = 0;
    for (i64 high = rank; low < high;) {
      const i64 middle = (low + high) / 2;
      if (order.compare(sorted[middle], sorted[rank]) < 0) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }
  /// Its place in the order that numbers the groups.
  __device__ i64 turn_of(i64 rank) const { return keeps_sorted_order ? rank : sorted[rank]; }
};

/// Gives the first of each group a 1, and the others a 0.
template <class Order>
struct MarkGroups {
  Groups<Order> groups;
  i64* marks;

  __device__ void run() const {
    for (i64 rank = thread_number(); rank < groups.order.size; rank += thread_count())
      marks[groups.turn_of(rank)] = groups.starts_at(rank);
  }
};

/// `totals` are the running sums of the marks. The outputs are those of `UniquePadded`.
template <class Order>
struct LabelGroups {
  Groups<Order> groups;
  const i64* totals;
  i64* firsts;
  i64* labels;
  i64* counts;
  i64* distinct;

  __device__ void run() const {
    const i64 size = groups.order.size;
    for (i64 rank = thread_number(); rank < size; rank += thread_count()) {
      const i64 start = groups.start_of(rank);
      const i64 label = totals[groups.turn_of(start)] - 1;
      labels[groups.sorted[rank]] = label;
      if (groups.starts_at(rank + 1)) {
        firsts[label] = groups.sorted[start];
        counts[label] = rank + 1 - start;
      }
      if (rank >= totals[size - 1]) firsts[rank] = counts[rank] = 0;
      if (rank == 0) *distinct = totals[size - 1];
    }
  }
};

}  // namespace sorting
