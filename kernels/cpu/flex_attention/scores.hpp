#pragma once

/// Attention with formulas takes a block of queries at a time. It first computes their scores in
/// each tile of keys that the mask does not wholly hide, and then goes over those tiles again, with
/// each row's peak known. This is the first step, which the result and the gradient share.
///
/// Tiles are transposed, with a lane for each query. So the keys and values are always the left
/// side of a product, which the micro-kernel reads in place, and only a block's own rows are
/// packed.

#include <span>

#include "cpu/flex_attention/tile_formula.hpp"
#include "engine/long_sums.hpp"

namespace tenon::detail::kernels::simd::flex {

/// The most tiles, or blocks, whose sums are added one after another in single precision.
inline constexpr std::int64_t terms_in_run = 64;

/// The left side of a product.
struct Matrix {
  const float* corner;
  std::int64_t rows;
  std::int64_t row_stride;
  std::int64_t columns;
  std::int64_t column_stride;

  Matrix transposed() const { return {corner, columns, column_stride, rows, row_stride}; }
};

/// The scores of a block's queries for the keys from `first`.
struct KeyTile {
  std::int64_t first;
  LaneTile scores;

  /// The tiles that come after the scores: the formula's other results, and then any spare ones.
  LaneTile plane(std::int64_t number) const {
    return {scores.numbers + number * tile_keys * scores.pitch, scores.keys, scores.pitch};
  }
};

class BlockScores {
 public:
  /// Each tile has room for this many planes, of which the scores are the first.
  [[gnu::cold]] BlockScores(const FlexAttentionCall& call, std::int64_t planes,
                            const Target& target, Scratch& scratch);

  const FlexAttentionCall& call() const { return call_; }
  const InnerLoops& inner() const { return *inner_; }
  const FlexLoops& loops() const { return *loops_; }
  const Workers& workers() const { return workers_; }
  /// How many heads of the queries share one of the keys.
  std::int64_t group() const { return call_.y.shape[1] / call_.keys.shape[1]; }
  /// In each head.
  std::int64_t blocks() const { return ceil_div(call_.y.shape[2], block_queries(*inner_)); }

  /// Must come first in each run.
  void survey(const Frame& frame) const;
  /// Blocks are numbered through all heads and sequences.
  QueryBlock block(const Frame& frame, int worker, std::int64_t number) const;
  /// Computes the tiles in which some query of the block sees some key.
  std::span<const KeyTile> compute(const QueryBlock& block) const;
  /// Turns one of those into the numerators of the softmax, and adds them to a row of totals.
  void exponentiate(const QueryBlock& block, const KeyTile& tile, float* totals) const;

  /// The part of the keys or the values that belongs to a tile.
  Matrix rows_for(const QueryBlock& block, const KeyTile& tile, const Operand& operand) const;
  /// Packs a block's rows of a dense operand as columns, times a factor.
  static void pack_columns(const QueryBlock& block, const Operand& operand, float factor,
                           float* panel);
  /// The reverse, with a factor for each row.
  static void unpack_columns(const QueryBlock& block, const float* panel, const float* factors,
                             const Operand& operand);

  /// Multiplies `left` by one panel, which has `columns` rounded up to whole vectors.
  void multiply(const Matrix& left, const float* panel, std::int64_t columns,
                const Output<float>& y, bool adds) const;

 private:
  /// The tile of the mask, or null if it shows all. Nothing if it hides all.
  std::optional<const float*> seen_in(const QueryBlock& block, const KeyTile& tile) const;

  FlexAttentionCall call_;
  const InnerLoops* inner_;
  const FlexLoops* loops_;
  Workers workers_;
  std::int64_t planes_;
  std::optional<TileFormula> score_;
  std::optional<TileFormula> mask_;
  PerWorker<float> queries_;
  PerWorker<float> peaks_;
  PerWorker<float> seen_;
  PerWorker<KeyTile> tiles_;
  PerWorker<float> numbers_;
};

/// Rows with a lane for each query, to which each of a block's tiles adds a term.
class TileSums {
 public:
  TileSums(std::int64_t rows, const BlockScores& scores, Scratch& scratch)
      : rows_(rows),
        sums_(scratch, scores.workers(), rows * block_queries(scores.inner())),
        totals_(scratch, scores.workers(), rows * block_queries(scores.inner())) {}

  /// Calls `add(tile, sums)` for each tile, and returns the sums. Long ones move on into double
  /// precision.
  template <class Add>
  float* over(const QueryBlock& block, std::span<const KeyTile> tiles, const Add& add) const {
    const SumBlock<float> sums{sums_.at(block.frame, block.worker), rows_, block.pitch};
    std::fill_n(sums.sums, rows_ * block.pitch, 0);
    const std::int64_t runs = ceil_div(std::ssize(tiles), terms_in_run);
    for (std::int64_t run = 0; run < runs; ++run) {
      const std::int64_t end = std::min((run + 1) * terms_in_run, std::ssize(tiles));
      for (std::int64_t i = run * terms_in_run; i < end; ++i) add(tiles[i], sums.sums);
      sums.carry(totals_.at(block.frame, block.worker), run, runs);
    }
    return sums.sums;
  }

 private:
  std::int64_t rows_;
  PerWorker<float> sums_;
  PerWorker<double> totals_;
};

/// Replaces the denominators of a softmax by their reciprocals, or by 0 where no key is seen.
inline void invert_totals(const QueryBlock& block, float* totals) {
  for (float& total : std::span(totals, block.pitch)) total = total == 0 ? 0 : 1 / total;
}

[[gnu::cold]] Step prepare_gradient(const FlexAttentionCall& call, const Target& target,
                                    Scratch& scratch);

}  // namespace tenon::detail::kernels::simd::flex
