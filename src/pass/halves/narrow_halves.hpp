#pragma once

/// `widen_halves` leaves all arithmetic in f32, which is what rewrite rules expect. For a GPU, this
/// pass then gives the half types back to the operators whose kernels take them: products,
/// convolutions, pooling and attention.
///
///     a: f32 = Conv(f32(x), f32(v))           a: f16 = Conv(x, v)
///     b: f32 = Relu(a)                 =>     b: f16 = f16(Relu(f32(a)))
///     c: f32 = Conv(b, f32(w))                c: f16 = Conv(b, w)
///     d: f32 = Add(c, b)                      d: f32 = Add(f32(c), f32(b))
///
/// A tensor that one of them reads is kept in its half type alone, so each kernel writes one form.
/// Other readers get casts of their own, which fuse with them. A node that was in f32 to begin with
/// has no `half_note`, and stays as it is.

#include <tenon/graph/graph.hpp>

namespace tenon::detail {

Graph narrow_halves(Graph graph);

/// Whether it is a product, a convolution, or the gradient of one.
bool is_product(const Op& op);
bool is_attention(const Op& op);
/// Those, pooling and rotary embedding.
bool kernel_takes_halves(const Op& op);
/// Whether it only moves the elements of the inputs that `is_moved` names.
bool only_moves(const Graph& graph, const Node& node);

}  // namespace tenon::detail
