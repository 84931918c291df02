#pragma once

/// The gradient of attention. With P the weights and S the scores:
///
///     dP = dY V^T        dS = P (dP - mean), where the mean of each row is weighted by P
///     dV = P^T dY        dQ = dS K        dK = dS^T Q
///
/// If the scores have a formula, dS is first multiplied by its slope. Each of three kernels
/// computes S and dP again, so that every element of dQ, dK and dV is summed by one thread, in a
/// fixed order.

#include "cuda/headers/attention_scores.cuh"

enum class GradientPass {
  /// Finds the `Moments` of each query.
  moments,
  /// Computes dQ.
  queries,
  /// Computes dK and dV. Its rows are keys, so it sees S and dP transposed.
  keys
};

struct alignas(16) Moments {
  /// A weight is `exp(score - shift) * factor`.
  f32 shift;
  f32 factor;
  f32 mean;
};

/// The gradient of an operand of the score, which starts as zeros. Its strides say which score adds
/// to which element. Those that vary with the key alone are left to the pass over the keys.
struct OperandGradient : Heads<f32> {
  __device__ bool is_by_key_alone() const { return strides[2] == 0 && strides[3] != 0; }
  __device__ void add(const Position& at, f32 term) const {
    if (term != 0) atomicAdd(row(at.sequence, at.head, at.query) + at.key * strides[3], term);
  }
};

/// `Wanted` operands of the score get a gradient.
template <class Tiles, class Formulas, int Wanted, GradientPass Pass>
struct AttentionGradient {
  using T = typename Tiles::T;
  static constexpr bool by_keys = Pass == GradientPass::keys;
  using Walk = ScoreWalk<Tiles, Formulas, by_keys>;
  using Scores = typename Tiles::Scores;
  static constexpr int own_rows = Tiles::own_rows;

  Sequences<T> in;
  i64 tasks;
  Divisor blocks;
  Moments* moments;
  Heads<T> of_queries;
  Heads<T> of_keys;
  Heads<T> of_values;
  /// The last is unused, since an array cannot be empty.
  OperandGradient of_operands[Wanted + 1];
  Formulas formulas;

  __device__ __forceinline__ void run() const {
    for (i64 task = blockIdx.x; task < tasks; task += gridDim.x) {
      i64 rest = task;
      // Under a causal mask the early keys and the late queries have most to do.
      const i64 block = blocks.peel(rest);
      const int top = (by_keys ? block : blocks.size - 1 - block) * Tiles::rows;
      const int member = by_keys ? 0 : rest % in.group;
      if (!by_keys) rest /= in.group;
      const int key_head = in.key_heads.peel(rest);
      const int count = op::min<i64>((by_keys ? in.key_count : in.query_count) - top, Tiles::rows);
      run_task({rest, key_head, int(key_head * in.group + member), top, count});
    }
  }

 private:
  struct Task {
    i64 sequence;
    int key_head;
    /// Of the queries.
    int head;
    int top;
    int count;
  };
  struct Sums {
    RunningSoftmax softmax[own_rows];
    f32 means[own_rows];
    /// dQ or dK, and dV.
    f32 of_size[own_rows][Tiles::size / 4];
    f32 of_width[own_rows][Tiles::width / 4];
  };
  /// Rows of Q and then of dY, or of K and then of V, in shared memory.
  template <int Rows>
  struct Pair {
    T of_size[Rows * (Tiles::size + Tiles::pack)];
    T of_width[Rows * (Tiles::width + Tiles::pack)];
  };
  struct Shared {
    Pair<Tiles::rows> own;
    /// One arrives while the other is used.
    Pair<Tiles::columns> tiles[2];
  };

  static __device__ Shared& shared() { return *reinterpret_cast<Shared*>(dynamic_shared_memory()); }
  __device__ Moments& moments_at(const Position& at) const {
    return moments[(at.sequence * in.key_heads.size * in.group + at.head) * in.query_count +
                   at.query];
  }

  template <bool AreKeys, int Rows>
  __device__ __forceinline__ void start_load(Pair<Rows>& to, const Task& task, int first) const {
    const int count = (AreKeys ? in.key_count : in.query_count) - first;
    const int head = AreKeys ? task.key_head : task.head;
    const Heads<T>& a = AreKeys ? in.keys : in.queries;
    const Heads<T>& b = AreKeys ? in.values : in.y;
    Tiles::template start_load<Rows, Tiles::size>(to.of_size, a, count, in.size, [&](int r) {
      return a.row(task.sequence, head, first + r);
    });
    Tiles::template start_load<Rows, Tiles::width>(to.of_width, b, count, in.width, [&](int r) {
      return b.row(task.sequence, head, first + r);
    });
  }

  __device__ __forceinline__ void run_task(Task task) const {
    start_load<by_keys>(shared().own, task, task.top);
    Sums sums{};
    for (int member = 0; member < (by_keys ? in.group : 1); ++member) {
      walk_head(task, sums);
      if (by_keys) ++task.head;
    }
    const f32 scale = from_bits<f32>(in.scale);
#pragma unroll
    for (int i = 0; i < own_rows; ++i) {
      const int step = task.top + Tiles::row(i);
      if constexpr (Pass == GradientPass::moments) {
        const f32 total = Tiles::row_sum(sums.softmax[i].total);
        const f32 factor = total == 0 ? 0 : 1 / total;
        const Moments own{shift_for(sums.softmax[i].peak), factor,
                          Tiles::row_sum(sums.means[i]) * factor};
        if (Tiles::row(i) < task.count && Tiles::column(0) == 0)
          moments_at({task.sequence, task.head, step, 0}) = own;
      } else if (Tiles::row(i) < task.count) {
        T* to = by_keys ? of_keys.row(task.sequence, task.key_head, step)
                        : of_queries.row(task.sequence, task.head, step);
        Tiles::store_row(sums.of_size[i], to, in.size, [&](f32 sum) { return sum * scale; });
        if constexpr (by_keys) {
          Tiles::store_row(sums.of_width[i], of_values.row(task.sequence, task.key_head, step),
                           in.width, [](f32 sum) { return sum; });
        }
      }
    }
  }

  __device__ __forceinline__ Walk walk_for(const Task& task) const {
    const int end = by_keys ? in.query_count : in.key_count;
    Walk walk{formulas, task.sequence, end, 0, task.count == Tiles::rows ? end : 0};
#pragma unroll
    for (int i = 0; i < own_rows; ++i) {
      walk.ends[i] = Tiles::row(i) < task.count ? end : 0;
      walk.heads[i] = task.head;
      walk.steps[i] = task.top + op::min(Tiles::row(i), task.count - 1);
    }
    return walk;
  }

  __device__ __forceinline__ void walk_head(const Task& task, Sums& sums) const {
    const Walk walk = walk_for(task);
    // For gradients of operands that are the same along a row.
    f32 row_sums[own_rows][Wanted + 1] = {};
    // The first turn only finds a tile and starts to load it.
    typename Walk::Tile tile{-Tiles::columns, 0};
    for (int turn = 0; tile.first < walk.end; turn ^= 1) {
      const typename Walk::Tile next = walk.find_from(tile.first + Tiles::columns);
      if (next.first < walk.end) start_load<!by_keys>(shared().tiles[turn], task, next.first);
      if (tile.first >= 0 && Tiles::warp_top() < task.count)
        add_tile(walk, tile, shared().tiles[turn ^ 1], sums, row_sums);
      finish_copies();
      tile = next;
    }
#pragma unroll
    for (int e = 0; e < own_rows * Wanted; ++e)
      of_operands[e / own_rows].add(walk.at(0, e % own_rows, 0),
                                    row_sums[e % own_rows][e / own_rows]);
  }

  __device__ __forceinline__ void add_tile(const Walk& walk, const typename Walk::Tile& tile,
                                           const Pair<Tiles::columns>& others, Sums& sums,
                                           f32 (&row_sums)[own_rows][Wanted + 1]) const {
    Scores scores;
    Scores gradients;
    Tiles::template multiply<Tiles::size>(scores, shared().own.of_size, others.of_size);
    Tiles::template multiply<Tiles::width>(gradients, shared().own.of_width, others.of_width);
    if constexpr (Pass == GradientPass::moments) {
      walk.score(scores, tile, from_bits<f32>(in.scale));
#pragma unroll
      for (int i = 0; i < own_rows; ++i)
        sums.means[i] *= sums.softmax[i].template weigh<Tiles>(scores[i], log2_of_e);
      Tiles::for_each([&](int i, int c) {
        sums.means[i] = op::fma(scores[i][c], gradients[i][c], sums.means[i]);
      });
    } else {
      Tiles::for_each([&](int i, int c) {
        pull_back(walk.at(tile.first, i, c), tile.hides(i, c), scores[i][c], gradients[i][c],
                  row_sums[i]);
      });
      auto* staging = reinterpret_cast<f32*>(&shared() + 1);
      Tiles::template accumulate<Tiles::size>(sums.of_size, gradients, others.of_size, staging);
      if constexpr (by_keys)
        Tiles::template accumulate<Tiles::width>(sums.of_width, scores, others.of_width, staging);
    }
  }

  /// Makes a product into its weight, and the weight's gradient into that of the scaled product.
  __device__ __forceinline__ void pull_back(const Position& at, bool is_hidden, f32& score,
                                            f32& gradient, f32* row_sums) const {
    f32 results[Formulas::results] = {score * from_bits<f32>(in.scale)};
    if constexpr (Formulas::has_score) formulas.score(results[0], at, results);
    const Moments own = moments_at(at);
    score = is_hidden ? 0 : fast_exp2((results[0] - own.shift) * log2_of_e) * own.factor;
    const f32 of_score = score * (gradient - own.mean);
    // Where there is no weight, a slope may be NaN.
    const auto along = [&](f32 slope) { return score == 0 ? 0 : of_score * slope; };
    gradient = along(Formulas::results > Wanted + 1 ? results[Formulas::results - 1] : 1);
#pragma unroll
    for (int k = 0; k < Wanted; ++k) {
      if (of_operands[k].is_by_key_alone() != by_keys) continue;
      if (by_keys || of_operands[k].strides[3] == 0) {
        row_sums[k] += along(results[1 + k]);
      } else {
        of_operands[k].add(at, along(results[1 + k]));
      }
    }
  }
};
