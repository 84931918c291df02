#pragma once

#include <tenon/ops/recurrent.hpp>

#include "io/onnx/node.hpp"

namespace tenon::detail::onnx {

/// ONNX's position of each of an LSTM's gates, in Tenon's order.
inline constexpr Ints lstm_gates{0, 2, 3, 1};

/// The Recurrent with the attributes of an LSTM node.
Op lstm_of(NodeImport& node);

/// The node's peepholes as Recurrent takes them. Empty if it has none.
AnyValue peepholes_of(NodeImport& node);

}  // namespace tenon::detail::onnx
