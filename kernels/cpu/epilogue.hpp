#pragma once

#include <optional>

#include "cpu/inner_loops.hpp"
#include "portable/map.hpp"

namespace tenon::detail::kernels::simd {

/// What follows the sums of a kernel, whose output is seen as a matrix. A leading
/// `min(max(y + bias + residual, low), high)`, or any part of it, is peeled off the formula to run
/// in registers. The rest is interpreted on each block while that is still in cache.
template <class T>
class Epilogue {
 public:
  [[gnu::cold]] Epilogue(const Operand& y, const std::optional<Operand>& bias,
                         const std::optional<MapCall>& map, const BlockLoops& loops,
                         const Workers& workers, Scratch& scratch);

  /// For the block with this corner.
  Output<T> output(const Frame& frame, std::int64_t row, std::int64_t column) const;

  bool has_rest() const { return rest_.has_value(); }
  void run_rest(const Frame& frame, std::int64_t row, std::int64_t rows, std::int64_t column,
                std::int64_t columns, int worker) const;

 private:
  /// Returns the instruction whose value the kernel will store, or -1 if none holds the sums alone.
  [[gnu::cold]] int peel(const MapCall& map);
  [[gnu::cold]] bool absorb(const MapCall& map, const Instruction& instruction, int value);
  [[gnu::cold]] bool absorb_addend(const Operand& addend);

  Address y_;
  std::int64_t rows_;
  std::int64_t columns_;
  std::optional<Address> bias_;
  std::optional<Address> residual_;
  std::optional<T> low_;
  std::optional<T> high_;
  std::optional<MapInterpreter> rest_;
};

}  // namespace tenon::detail::kernels::simd
