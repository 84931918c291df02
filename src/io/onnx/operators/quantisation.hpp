#pragma once

#include "io/onnx/node.hpp"

namespace tenon::detail::onnx {

/// The node's input 0 as `to`, by its attributes `saturate` and `round_mode`.
NodeImport::Values cast_to(NodeImport& node, DType to);

/// The Conv with the node's attributes.
Op convolution_of(NodeImport& node);
/// Likewise, the AveragePool.
Op average_pool_of(NodeImport& node);

/// DynamicQuantizeLSTM.
NodeImport::Values quantised_lstm(NodeImport& node);

/// `sums * (a_scale * b_scale) + bias`, in the type of the scales. The bias may be empty.
AnyValue scaled_sums(NodeImport& node, const AnyValue& sums, const AnyValue& a_scale,
                     const AnyValue& b_scale, const AnyValue& bias);

/// The operators of `com.microsoft` on 8-bit tensors, but for QAttention.
std::vector<Mapping> microsoft_quantisation();

}  // namespace tenon::detail::onnx
