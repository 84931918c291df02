#pragma once

#include "io/onnx/node.hpp"

namespace tenon::detail::onnx {

/// A RotaryEmbedding with the node's attributes, which ONNX and ONNX Runtime name alike.
NodeImport::Values emit_rotary_embedding(NodeImport& node, const NodeImport::Values& ports);

}  // namespace tenon::detail::onnx
