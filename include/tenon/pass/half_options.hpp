#pragma once

#include <functional>

#include <tenon/graph/graph.hpp>

namespace tenon {

struct HalfPrecisionOptions {
  /// f16, or bf16, which has the range of f32 and 8 bits of precision in place of 11.
  DType dtype = DType::f16;
  /// Picks more nodes to leave in f32.
  std::function<bool(const Node&)> keep{};
};

}  // namespace tenon
