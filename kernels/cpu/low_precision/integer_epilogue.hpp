#pragma once

#include "cpu/low_precision/integer_loops.hpp"
#include "portable/map.hpp"

namespace tenon::detail::kernels::simd {

/// What follows the sums of an integer product. As long as each value of the formula has one
/// reader, and that is a `Stage`, it is peeled off to run in registers. That covers scales, biases,
/// clamps, residuals and requantisation. The rest is interpreted on each block, which the kernel
/// leaves in cache, so the sums themselves never reach memory.
class IntegerEpilogue {
 public:
  [[gnu::cold]] explicit IntegerEpilogue(const IntegerProductCall& call);

  bool has_rest() const { return rest_call_.has_value(); }
  /// Call this once, with the size of the largest block.
  [[gnu::cold]] void prepare_rest(std::int64_t block_size, const BlockLoops& loops,
                                  const Workers& workers, Scratch& scratch);

  struct Block {
    std::int64_t top;
    std::int64_t rows;
    std::int64_t left;
    std::int64_t columns;
    int worker;
  };
  IntegerOutput output(const Frame& frame, const Block& block) const;
  void run_rest(const Frame& frame, const Block& block) const;

 private:
  /// A stage, with the operand that only a run can find.
  struct Peeled {
    enum class Reads : std::uint8_t { nothing, number, row, matrix };

    Stage stage;
    Reads reads = Reads::nothing;
    Address address{};
  };

  /// Returns the instruction whose value the kernel will store, or -1 for the sums themselves.
  [[gnu::cold]] int peel(const MapCall& map);
  /// Makes a stage of an instruction that reads `value`, and says whether it could.
  [[gnu::cold]] bool absorb(const MapCall& map, const Instruction& instruction, int value);
  [[gnu::cold]] bool absorb_operand(Stage::Kind kind, const Operand& operand);
  [[gnu::cold]] bool absorb_dequantised(const MapCall& map, const Instruction& product);
  /// If the last stages are the four of a quantiser, makes them one, whose instructions overlap.
  [[gnu::cold]] void join_quantiser();
  /// Whether the last stage leaves values that can be converted to i32.
  bool is_bounded() const;

  Address y_;
  std::int64_t rows_;
  std::int64_t columns_;
  /// The type that the kernel stores.
  DType stored_ = DType::i32;
  RecycledVector<Peeled> stages_;
  std::optional<MapCall> rest_call_;
  std::optional<MapInterpreter> rest_;
  PerWorker<std::byte> blocks_;
};

}  // namespace tenon::detail::kernels::simd
