#pragma once

/// A quantised language model may use one set of codes twice: a GatherBlockQuantised looks up the
/// embeddings, and a MatMulNBits gives the logits. The lookup can read what is packed for the
/// product, as `ops/linear/tied_table.hpp` has it for floats.

#include <tenon/graph/graph.hpp>

#include "engine/narrow_layout.hpp"

namespace tenon::detail {

/// Whether `lookup` takes rows of a large table in u8, and `product` is a MatMulNBits with the same
/// codes, scales and zero points. `layout` is that of the product's packed matrix.
bool have_same_codes(const Graph& graph, const Node& lookup, const Node& product,
                     const NarrowLayout& layout);

/// What such a lookup gave, in f32, from the bytes of the packed matrix.
AnyValue rows_from_codes(const Tensor& packed, const NarrowLayout& layout, const AnyValue& indices);

}  // namespace tenon::detail
