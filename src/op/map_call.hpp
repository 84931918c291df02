#pragma once

#include <array>
#include <span>

#include <tenon/op/traced.hpp>

#include "engine/calls.hpp"

namespace tenon::detail {

/// Operand `index` as a traced value. A single constant becomes a literal.
Traced trace_operand(int index, const Operand& operand);

/// The instructions that compute a real value in `lane`. Each load's argument is its traced input.
Formula assembled(const Traced& value, DType lane);

struct Store {
  Traced value;
  Operand output;
};

/// The part of a MapCall that does not depend on sizes.
struct AssembledMap {
  /// An input, and whether its imaginary part is meant.
  using Source = std::pair<int, bool>;

  Formula formula;
  /// One for each input of the call.
  RecycledVector<Source> sources;

  explicit AssembledMap(std::span<const Store> stores);
  /// For operands of the types that it was assembled for.
  MapCall call(std::span<const Operand> inputs, std::span<const Operand> outputs) const;
};

/// The call that makes the stores at every index of their outputs, which have one shape,
/// broadcasting the inputs. Input 0 stays the call's input 0 if it is read at all.
MapCall map_call(std::span<const Store> stores, std::span<const Operand> inputs);

inline MapCall map_call(const Traced& result, std::span<const Operand> inputs,
                        const Operand& output) {
  return map_call(std::array{Store{result, output}}, inputs);
}

}  // namespace tenon::detail
