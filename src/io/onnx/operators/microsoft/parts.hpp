#pragma once

/// Helpers for conversions that spell an operator out before its sizes are known.

#include <tenon/ops/activation.hpp>
#include <tenon/ops/movement.hpp>
#include <tenon/ops/shaping.hpp>

#include "ops/elementwise/formula.hpp"

namespace tenon::detail::onnx {

/// `op` on `inputs`, of which the last is the value of `attribute`.
inline AnyValue add_deferring(const Op& op, std::string_view attribute,
                              const std::vector<AnyValue>& inputs) {
  Graph& g = inputs.back().graph();
  return g.value({g.add_node(op.deferring(attribute), inputs)});
}

/// The size of an axis, as a vector of one.
inline AnyValue size_along(const AnyValue& x, std::int64_t axis) {
  return x.graph().add(ops::ShapeOf{axis, axis == -1 ? max_rank : axis + 1}, x);
}

inline AnyValue size_of_one(Graph& g, std::int64_t size) {
  return g.constant(Tensor::of<std::int64_t>({1}, {size}));
}

/// x in the shape that these vectors of sizes form together.
inline AnyValue reshaped_to(const AnyValue& x, const std::vector<AnyValue>& sizes) {
  return add_deferring(ops::Reshape{.copy_zeros = false}, "shape",
                       {x, x.graph().add(ops::Concat{}, sizes)});
}

inline AnyValue reshaped_like(const AnyValue& x, const AnyValue& like) {
  return reshaped_to(x, {x.graph().add(ops::ShapeOf{}, like)});
}

inline AnyValue silu_of(const AnyValue& x, double alpha = 1) {
  return x * x.graph().add(ops::Sigmoid{}, alpha == 1 ? x : AnyValue(x * alpha));
}

}  // namespace tenon::detail::onnx
