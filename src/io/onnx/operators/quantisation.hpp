#pragma once

#include "io/onnx/node.hpp"

namespace tenon::detail::onnx {

/// The node's input 0 as `to`, by its attributes `saturate` and `round_mode`.
NodeImport::Values cast_to(NodeImport& node, DType to);

/// The Conv with the node's attributes.
Op convolution_of(NodeImport& node);

}  // namespace tenon::detail::onnx
