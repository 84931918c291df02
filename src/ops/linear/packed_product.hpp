#pragma once

/// The rules of a product whose right side is a packed matrix, of which the graph sees only bytes.

#include <tenon/graph/graph.hpp>

namespace tenon::detail {

void infer_packed_product(Inference& types, std::int64_t depth, std::int64_t columns);
AxisMap axes_of_packed_product(const Ports& ports);

}  // namespace tenon::detail
