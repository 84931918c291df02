#pragma once

#include <tenon/ops/normalisation.hpp>

#include "io/onnx/node.hpp"

namespace tenon::detail::onnx {

/// The outputs of `op`, the first of them scaled and shifted. `bias` may be empty. Half types are
/// widened, and it is for the caller to narrow the results.
NodeImport::Values layer_normalised(const ops::Standardise& op, const AnyValue& x,
                                    const AnyValue& scale, const AnyValue& bias);

/// The node's input 0 after a dropout that is in training mode, and the mask. The ratio is an f64
/// scalar.
NodeImport::Values dropped_at_random(NodeImport& node, const AnyValue& ratio);

}  // namespace tenon::detail::onnx
