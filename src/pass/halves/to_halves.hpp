#pragma once

/// Retypes an f32 graph. Halves start at products, convolutions and embedding tables, and spread
/// to what is computed from them:
///
///     p: f32 = MatMul(x, w)             p: f16 = MatMul(f16(x), w16)
///     y: f32 = Softmax(p)        =>     y: f32 = f32(Softmax(p))
///
/// Its casts are implicit ones, which `widen_halves` sees through. So the sums of a norm, a mask
/// and an epsilon all keep the precision of f32 when the graph runs, whatever their types say.

#include <tenon/pass/half_options.hpp>

namespace tenon::detail {

/// The graph's types must have been inferred.
Graph to_halves(const Graph& graph, const HalfPrecisionOptions& options);

}  // namespace tenon::detail
