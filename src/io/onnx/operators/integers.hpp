#pragma once

/// The conversions whose plain counterparts would pass 64-bit integers through floating point.

#include "io/onnx/node.hpp"

namespace tenon::detail::onnx {

NodeImport::Values convert_range(NodeImport& node);
NodeImport::Values convert_pow(NodeImport& node);
NodeImport::Values convert_shrink(NodeImport& node);

}  // namespace tenon::detail::onnx
