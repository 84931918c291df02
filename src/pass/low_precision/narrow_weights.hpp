#pragma once

#include <functional>

#include "ops/low_precision/narrow_product.hpp"

namespace tenon::detail {

/// The constant right side of a product, which is stored in fewer than 32 bits.
struct NarrowWeights {
  NarrowMatMul product;
  /// It holds the weights as they were given.
  std::function<void(std::uint8_t* to)> pack;
  /// Equal for products that can share the packed matrix.
  std::vector<std::int64_t> identity;
};

/// For a MatMulNBits, and for a MatMul or Gemm of a half matrix or of a dequantised one.
std::optional<NarrowWeights> narrow_weights_of(const Graph& graph, NodeId id);

/// What the operators' own `with_narrow_weights` do for a CPU, but without products of integers. A
/// product of halves with halves is left to the tensor cores.
Graph with_narrow_weights_for_gpu(Graph graph);

/// Null unless the entry is a constant.
const Tensor* constant_at(const Graph& graph, Entry entry);

}  // namespace tenon::detail
