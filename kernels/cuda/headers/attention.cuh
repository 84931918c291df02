#pragma once

/// Attention as in FlashAttention-2. A block takes some queries through all the keys that they see,
/// and never stores a score. Its rows run over the heads that share those keys first, and then over
/// the steps, so that a step of decoding reads each key once.
///
/// Where that would leave most of a GPU idle, the keys are split into *parts* with a block each, as
/// in Flash-Decoding, and a second kernel joins them.

#include "cuda/headers/attention_scores.cuh"

/// Makes the weighted sums of a row into its results.
struct Normaliser {
  /// Which rows are zeros where the plain formula gives NaN. The numbers are those of `ZeroedRows`.
  enum Zeroed : i64 { blind, none, nan };

  f32 factor;
  bool is_zero;

  __device__ Normaliser(f32 total, Zeroed zeroed)
      : factor(1 / total), is_zero(total == 0 ? zeroed != none : total != total && zeroed == nan) {}
  __device__ f32 operator()(f32 sum) const { return is_zero ? 0 : sum * factor; }
};

/// For each row of the result and each part: its sums, its peak and its total.
struct PartialResults {
  Divisor parts;
  f32* numbers;

  __device__ f32* at(i64 row, i64 part, i64 width) const {
    return numbers + (row * parts.size + part) * (width + 2);
  }
};

/// A number for each sequence, which is read on the device so that a CUDA graph does not hold it.
struct PerSequence {
  const i64* numbers;
  i64 stride;

  __device__ i64 at(i64 sequence, i64 otherwise) const {
    constexpr i64 far = i64{1} << 61;
    return numbers ? op::min(op::max(numbers[sequence * stride], -far), far) : otherwise;
  }
};

/// The keys that each query of one sequence may see.
struct KeyWindow {
  int length;
  /// Where it starts and ends for query 0.
  int low;
  int high;

  /// No sequence is as long as this limit.
  static __device__ int limited(i64 x) {
    return op::min<i64>(op::max<i64>(x, -(1 << 30)), 1 << 30);
  }
  __device__ int first(int query) const { return clamp(query + low, 0, length); }
  __device__ int end(int query) const { return clamp(query + high, 0, length); }
};

/// If `InLog2`, the scale has a factor that makes the scores exponents of 2, which saves a product.
template <class Tiles, class Formulas, bool InLog2>
struct Attention {
  using T = typename Tiles::T;
  using Walk = ScoreWalk<Tiles, Formulas, false>;
  static constexpr int own_rows = Tiles::own_rows;
  using Sums = f32[own_rows][Tiles::width / 4];

  Sequences<T> in;
  i64 tasks;
  Divisor blocks;
  PartialResults partial;
  PerSequence lengths;
  PerSequence starts;
  /// Where there is no limit, these are 2^62.
  i64 behind;
  i64 ahead;
  Normaliser::Zeroed zeroed;
  Formulas formulas;

  __device__ __forceinline__ void run() const {
    for (i64 task = blockIdx.x; task < tasks; task += gridDim.x) {
      i64 rest = task;
      const int part = partial.parts.peel(rest);
      // Later queries tend to see more keys, so they start first.
      const int top = (blocks.size - 1 - blocks.peel(rest)) * Tiles::rows;
      const int key_head = in.key_heads.peel(rest);
      const int count = op::min<i64>(in.query_count * in.group - top, Tiles::rows);
      attend({rest, key_head, part, top, count});
    }
  }

 private:
  struct Task {
    i64 sequence;
    int key_head;
    int part;
    int top;
    int count;
  };

  __device__ int query_of(const Task& task, int row) const {
    return u32(task.top + op::min(row, task.count - 1)) / u32(in.group);
  }
  __device__ int head_of(const Task& task, int row) const {
    return task.key_head * in.group + u32(task.top + op::min(row, task.count - 1)) % u32(in.group);
  }

  /// Sets `first` to the task's first key.
  __device__ __forceinline__ Walk walk_for(const Task& task, int& first) const {
    const i64 start = starts.at(task.sequence, 0);
    const KeyWindow window{
        clamp(KeyWindow::limited(lengths.at(task.sequence, in.key_count)), 0, in.key_count),
        KeyWindow::limited(start - behind), KeyWindow::limited(start + ahead + 1)};
    const int earliest = query_of(task, 0);
    const int latest = query_of(task, task.count - 1);
    const u32 keys = op::max(window.end(latest) - window.first(earliest), 0);
    const u32 round = partial.parts.size * Tiles::columns;
    const int share = (keys + round - 1) / round * Tiles::columns;
    first = window.first(earliest) + task.part * share;

    Walk walk{formulas, task.sequence, op::min(window.end(latest), first + share),
              window.first(latest), window.end(earliest)};
#pragma unroll
    for (int i = 0; i < own_rows; ++i) {
      walk.heads[i] = head_of(task, Tiles::row(i));
      walk.steps[i] = query_of(task, Tiles::row(i));
      walk.firsts[i] = window.first(walk.steps[i]);
      walk.ends[i] = window.end(walk.steps[i]);
    }
    return walk;
  }

  template <int Length>
  __device__ __forceinline__ void start_load(T* tile, const Heads<T>& from, const Task& task,
                                             int first, int end, int length) const {
    const T* start = from.row(task.sequence, task.key_head, first);
    Tiles::template start_load<Tiles::columns, Length>(
        tile, from, end - first, length, [&](int row) { return start + row * from.strides[2]; });
  }

  /// The values arrive while the scores are computed, and the next keys while the values are
  /// summed.
  __device__ __forceinline__ void attend(const Task& task) const {
    T* const queries = reinterpret_cast<T*>(dynamic_shared_memory());
    T* const keys = queries + Tiles::rows * (Tiles::size + Tiles::pack);
    T* const values = keys + Tiles::columns * (Tiles::size + Tiles::pack);
    auto* const staging =
        reinterpret_cast<f32*>(values + Tiles::columns * (Tiles::width + Tiles::pack));
    const f32 scale = from_bits<f32>(in.scale) * (InLog2 ? log2_of_e : 1);
    const bool has_rows = Tiles::warp_top() < task.count;

    int first = 0;
    const Walk walk = walk_for(task, first);
    typename Walk::Tile tile = walk.find_from(first);
    if (tile.first < walk.end) {
      Tiles::template start_load<Tiles::rows, Tiles::size>(
          queries, in.queries, task.count, in.size, [&](int row) {
            return in.queries.row(task.sequence, head_of(task, row), query_of(task, row));
          });
      start_load<Tiles::size>(keys, in.keys, task, tile.first, walk.end, in.size);
    }
    RunningSoftmax softmax[own_rows];
    Sums sums = {};
    while (tile.first < walk.end) {
      finish_copies();
      start_load<Tiles::width>(values, in.values, task, tile.first, walk.end, in.width);
      const typename Walk::Tile next = walk.find_from(tile.first + Tiles::columns);
      typename Tiles::Scores scores;
      if (has_rows) Tiles::template multiply<Tiles::size>(scores, queries, keys);
      finish_copies();
      if (next.first < walk.end)
        start_load<Tiles::size>(keys, in.keys, task, next.first, walk.end, in.size);
      if (has_rows) {
        walk.score(scores, tile, scale);
#pragma unroll
        for (int i = 0; i < own_rows; ++i) {
          const f32 factor = softmax[i].template weigh<Tiles>(scores[i], InLog2 ? 1 : log2_of_e);
#pragma unroll
          for (f32& sum : sums[i]) sum *= factor;
        }
        Tiles::template accumulate<Tiles::width>(sums, scores, values, staging);
      }
      tile = next;
    }
    if (has_rows) write(task, softmax, sums);
  }

  __device__ __forceinline__ void write(const Task& task, const RunningSoftmax* softmax,
                                        const Sums& sums) const {
#pragma unroll
    for (int i = 0; i < own_rows; ++i) {
      const f32 total = Tiles::row_sum(softmax[i].total);
      if (Tiles::row(i) >= task.count) continue;
      const int head = head_of(task, Tiles::row(i));
      const int query = query_of(task, Tiles::row(i));
      if (partial.parts.size == 1) {
        Tiles::store_row(sums[i], in.y.row(task.sequence, head, query), in.width,
                         Normaliser(total, zeroed));
        continue;
      }
      const i64 row =
          (task.sequence * in.key_heads.size * in.group + head) * in.query_count + query;
      f32* to = partial.at(row, task.part, in.width);
      Tiles::store_row(sums[i], to, in.width, [](f32 sum) { return sum; });
      if (Tiles::column(0) > 0) continue;
      to[in.width] = softmax[i].peak;
      to[in.width + 1] = total;
    }
  }
};

/// A thread for each element of the result.
template <class T, bool InLog2>
struct JoinParts {
  Heads<T> y;
  i64 count;
  Divisor width;
  Divisor queries;
  Divisor heads;
  PartialResults partial;
  Normaliser::Zeroed zeroed;

  __device__ void run() const {
    for (i64 index = thread_number(); index < count; index += thread_count()) {
      i64 row = index;
      const int column = width.peel(row);
      const f32* numbers = partial.at(row, 0, width.size);
      const int parts = partial.parts.size;
      const int pitch = width.size + 2;
      f32 peak = minus_infinity();
#pragma unroll 8
      for (int part = 0; part < parts; ++part)
        peak = fmaxf(peak, numbers[part * pitch + pitch - 2]);
      f32 sum = 0;
      f32 total = 0;
#pragma unroll 8
      for (int part = 0; part < parts; ++part, numbers += pitch) {
        const f32 factor =
            fast_exp2((numbers[pitch - 2] - shift_for(peak)) * (InLog2 ? 1 : log2_of_e));
        sum = op::fma(numbers[column], factor, sum);
        total = op::fma(numbers[pitch - 1], factor, total);
      }
      const int query = queries.peel(row);
      const int head = heads.peel(row);
      y.row(row, head, query)[column] = convert<T>(Normaliser(total, zeroed)(sum));
    }
  }
};
