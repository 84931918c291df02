#pragma once

#include "io/onnx/node.hpp"

namespace tenon::detail::onnx {

/// How many pairs of each head a RotaryEmbedding node rotates, or 0 if it leaves that to its
/// tables.
std::int64_t rotated_pairs(NodeImport& node);

/// The attention operators of `com.microsoft`.
std::vector<Mapping> microsoft_attention();

}  // namespace tenon::detail::onnx
