#pragma once

/// What attention and its gradient share: their operands, and the walk along a block's tiles.
///
/// The formulas are printed, as a struct with the operands that they read and these members:
///
///     static constexpr bool has_mask, has_score;
///     static constexpr int results;                  // The score, and then its slopes.
///     bool sees(Position) const;
///     void score(f32 product, Position, f32* results) const;

#include "cuda/headers/attention_tiles.cuh"

template <class T>
struct Sequences {
  Heads<T> queries;
  Heads<T> keys;
  Heads<T> values;
  /// The result, or its gradient.
  Heads<T> y;
  Divisor key_heads;
  /// How many heads of the queries share one of the keys.
  i64 group;
  i64 query_count;
  i64 key_count;
  i64 size;
  i64 width;
  u64 scale;
};

struct Position {
  i64 sequence;
  int head;
  int query;
  int key;
};

/// An operand of a formula. Knowing the axes that it varies along, the compiler reads it once for
/// a whole row or column.
template <class T, bool ByQuery, bool ByKey>
struct ScoreOperand : Heads<T> {
  __device__ __forceinline__ T operator()(const Position& at) const {
    return this->row(at.sequence, at.head,
                     ByQuery ? at.query : 0)[ByKey ? at.key * this->strides[3] : 0];
  }
};

constexpr f32 log2_of_e = 1.44269504088896341F;
__device__ inline f32 minus_infinity() { return __uint_as_float(0xff800000); }
__device__ inline int clamp(int x, int low, int high) { return op::min(op::max(x, low), high); }

/// What a softmax subtracts from a row with this maximum. A row of -infinity gets weights of 0.
__device__ inline f32 shift_for(f32 peak) { return peak == minus_infinity() ? 0 : peak; }

/// One thread's part of a block's scores. The rows are queries, or keys if `RowsAreKeys`.
template <class Tiles, class Formulas, bool RowsAreKeys>
struct ScoreWalk {
  static constexpr int own_rows = Tiles::own_rows;
  static constexpr int own_columns = Tiles::own_columns;

  struct Tile {
    int first;
    /// A bit for each of this thread's scores.
    u64 hidden;

    __device__ bool hides(int i, int c) const { return (hidden >> (i * own_columns + c) & 1) != 0; }
  };

  const Formulas& formulas;
  i64 sequence;
  /// No column from here on is read.
  int end;
  /// All rows may see these columns, so a tile among them is spared the next two.
  int open_first;
  int open_end;
  /// For each own row, the columns that it may see, and where it is. A row beyond the last stands
  /// for the last, so that formulas read nothing out of range.
  int firsts[own_rows];
  int ends[own_rows];
  int heads[own_rows];
  int steps[own_rows];

  __device__ __forceinline__ Position at(int first, int i, int c) const {
    const int other = op::min(first + Tiles::column(c), end - 1);
    return {sequence, heads[i], RowsAreKeys ? other : steps[i], RowsAreKeys ? steps[i] : other};
  }

  /// The next tile that the mask does not hide whole. All threads of the block must call it.
  __device__ __forceinline__ Tile find_from(int first) const {
    constexpr u64 all = ~u64{0} >> (64 - own_rows * own_columns);
    for (; first < end; first += Tiles::columns) {
      u64 hidden = 0;
      if (first < open_first || first + Tiles::columns > open_end) {
#pragma unroll
        for (int i = 0; i < own_rows; ++i) {
          const u64 outside = columns_before(firsts[i], first) |
                              (columns_before(ends[i], first) ^ ((1U << own_columns) - 1));
          hidden |= outside << i * own_columns;
        }
      }
      if constexpr (Formulas::has_mask) {
        Tiles::for_each([&](int i, int c) {
          hidden |= u64{!formulas.sees(at(first, i, c))} << (i * own_columns + c);
        });
        if (!any_in_block(hidden != all)) continue;
      }
      return {first, hidden};
    }
    return {first, all};
  }

  /// Turns products into scores. Those that are hidden become -infinity.
  __device__ __forceinline__ void score(typename Tiles::Scores& scores, const Tile& tile,
                                        f32 scale) const {
    Tiles::for_each([&](int i, int c) {
      f32 results[Formulas::results] = {scores[i][c] * scale};
      if constexpr (Formulas::has_score) formulas.score(results[0], at(tile.first, i, c), results);
      scores[i][c] = results[0];
    });
    if (tile.hidden == 0) return;
    Tiles::for_each([&](int i, int c) {
      if (tile.hides(i, c)) scores[i][c] = minus_infinity();
    });
  }

 private:
  /// The bits of one row for those columns of the tile at `first` that come before `limit`.
  static __device__ __forceinline__ u32 columns_before(int limit, int first) {
    const int count = clamp(limit - first, 0, Tiles::columns);
    return (1U << (count / 8 * 2 + clamp(count % 8 - Tiles::column(0), 0, 2))) - 1;
  }
};

/// One row of an online softmax, which meets its scores a tile at a time.
struct RunningSoftmax {
  f32 peak = minus_infinity();
  /// Of this thread's columns alone.
  f32 total = 0;

  /// Replaces scores by their weights, which are yet to be divided by the total. Returns the factor
  /// for earlier weights. The scores times `to_log2` are exponents of 2.
  template <class Tiles>
  __device__ __forceinline__ f32 weigh(f32 (&scores)[Tiles::own_columns], f32 to_log2) {
    const f32 earlier = peak;
#pragma unroll
    for (const f32 score : scores) peak = fmaxf(peak, score);
    peak = Tiles::row_max(peak);
    const f32 shift = shift_for(peak);
    f32 sum = 0;
#pragma unroll
    for (f32& score : scores) sum += score = fast_exp2((score - shift) * to_log2);
    const f32 factor = fast_exp2((earlier - shift) * to_log2);
    total = op::fma(total, factor, sum);
    return factor;
  }
};
