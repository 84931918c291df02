#pragma once

#include <tenon/ops/recurrent.hpp>

namespace tenon::detail {

struct CellStates {
  AnyValue state;
  /// Only an LSTM has one.
  AnyValue memory;
};

/// One step of an LSTM, for a layer that makes its own products. `sums` are what the input, forget,
/// candidate and output gates are made from. `peepholes` is [3, units], or empty.
CellStates lstm_cell(const ops::Recurrent& layer, int direction, const std::vector<AnyValue>& sums,
                     const AnyValue& memory, const AnyValue& peepholes);

}  // namespace tenon::detail
