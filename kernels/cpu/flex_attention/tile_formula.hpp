#pragma once

#include "cpu/flex_attention/intervals.hpp"
#include "cpu/flex_attention/loops.hpp"
#include "cpu/simd.hpp"
#include "portable/map.hpp"

namespace tenon::detail::kernels::simd::flex {

/// The most keys in a tile.
inline constexpr std::int64_t tile_keys = 64;

/// The most queries in a tile. It is then one panel of a product as it stands.
inline std::int64_t block_queries(const InnerLoops& inner) {
  return std::int64_t{inner.panel_vectors} * inner.f32.width;
}

const FlexLoops& loops_of(const Target& target);

/// Consecutive queries of one head, in the hands of one worker.
struct QueryBlock {
  const Frame& frame;
  int worker;
  std::int64_t sequence;
  std::int64_t head;
  std::int64_t top;
  std::int64_t count;
  /// The count, rounded up to whole vectors.
  std::int64_t pitch;

  /// Where its first query is in an operand of [batch, heads, queries, ...].
  template <class T = float>
  T* in(const Operand& operand) const {
    return frame.at<T>(operand.address) + sequence * operand.strides[0] +
           head * operand.strides[1] + top * operand.strides[2];
  }
};

/// Runs the formula of a score or a mask on tiles. The map interpreter does the arithmetic, on
/// copies of the inputs that are laid out as a tile is.
///
/// Positions are integers, and i64 is slow. So each run first looks at the range of each input, and
/// takes a twin of the formula that holds integers in f32 if that is exact.
class TileFormula {
 public:
  /// Only a formula that `is_mask` has `bounds`.
  [[gnu::cold]] TileFormula(const MapCall& map, bool is_mask, const Target& target,
                            const Workers& workers, Scratch& scratch);

  /// Must come first in each run.
  void survey(const Frame& frame) const;
  /// Must come first for each block.
  void start(const QueryBlock& block) const;

  /// Of the first result, in the tile that starts at this key.
  Interval bounds(const QueryBlock& block, std::int64_t first_key) const;
  /// The first result replaces the products in `tile`. The others go to the tiles after it.
  void run(const QueryBlock& block, std::int64_t first_key, const LaneTile& tile) const;

 private:
  struct Input {
    Operand operand;
    /// The range of its elements in each tile, as a row-major table. An axis along which the
    /// operand is broadcast has size 1, so a mask that all heads share is read only once.
    Ints cells;
    PerWorker<Interval> ranges;

    explicit Input(Operand operand) : operand(std::move(operand)) {}
    bool is_products() const { return operand.address.buffer == FlexAttentionCall::products; }
    bool varies(int axis) const { return operand.strides[axis] != 0 && operand.shape[axis] > 1; }
  };

  [[gnu::cold]] MapInterpreter interpreter(const Formula& formula, DType integers,
                                           const Target& target, Scratch& scratch) const;
  Interval range_in(const Frame& frame, const Input& input, std::int64_t cell) const;
  std::byte* copy_of(const QueryBlock& block, std::size_t input) const;
  /// Copies an input for some keys.
  void stage(const QueryBlock& block, std::size_t input, std::int64_t first_key,
             std::int64_t keys) const;

  Formula formula_;
  std::vector<Input> inputs_;
  const FlexLoops* loops_;
  std::int64_t block_queries_;
  Workers workers_;
  /// For the inputs, and then for the instructions.
  PerWorker<Interval> intervals_;
  PerWorker<std::byte> copies_;
  /// The buffers of the interpreter's frame: the arena, the inputs and the results.
  PerWorker<std::byte*> buffers_;
  PerWorker<bool> is_narrow_;
  MapInterpreter narrow_;
  MapInterpreter wide_;
};

}  // namespace tenon::detail::kernels::simd::flex
