#pragma once

/// The parts of a recurrent layer, whether its matrices are plain or packed.

#include <functional>

#include <tenon/ops/recurrent.hpp>

#include "ops/linear/packed_product.hpp"

namespace tenon::detail {

/// x times the transpose of weights[rows, columns], plus bias[rows] if there is one.
struct Projection {
  AnyValue weights{};
  /// The product to use instead, if the weights are packed.
  std::optional<PackedMatMul> packed{};
  AnyValue bias{};

  AnyValue operator()(const AnyValue& x) const;
};

/// What the state is multiplied by in each step.
struct StateProjections {
  Projection gates{};
  /// The candidate's rows, in a GRU that resets the state first. `gates` then lacks them.
  Projection after_reset{};
};

/// The weights of one direction, without biases.
struct DirectionWeights {
  Projection input;
  StateProjections state;
};

/// The inputs of a `Recurrent`, but for its matrices.
struct RecurrentInputs {
  AnyValue x, bias, state, memory, lengths, peepholes;
};

inline bool resets_first(const ops::Recurrent& op) {
  return op.cell == ops::Cell::gru && op.reset_first;
}
inline int direction_count(const ops::Recurrent& op) {
  return op.direction == ops::Recurrent::Direction::both ? 2 : 1;
}
inline int gate_count(ops::Cell cell) { return std::array{1, 1, 4, 3}[static_cast<int>(cell)]; }

/// Adds the parts of a layer to the graph of its inputs, and returns its outputs.
std::vector<AnyValue> add_recurrent_layer(
    const ops::Recurrent& op, std::int64_t units, RecurrentInputs inputs,
    const std::function<DirectionWeights(int direction)>& weights_of);

}  // namespace tenon::detail
