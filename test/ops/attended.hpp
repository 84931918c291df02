#pragma once

#include <tenon/train/gradient.hpp>

#include "support/support.hpp"

namespace tenon::test {

/// Several tiles each way on every instruction set, the last of them partial, and shared heads.
struct AttendSizes {
  std::int64_t batch = 2;
  std::int64_t heads = 4;
  std::int64_t key_heads = 2;
  std::int64_t queries = 70;
  std::int64_t keys = 150;
  std::int64_t size = 5;
  std::int64_t width = 3;
};

/// A graph under construction, with a tensor for each input.
struct Attended {
  explicit Attended(const AttendSizes& n = {}, DType dtype = DType::f32)
      : dtype(dtype),
        q(real({n.batch, n.heads, n.queries, n.size})),
        k(real({n.batch, n.key_heads, n.keys, n.size})),
        v(real({n.batch, n.key_heads, n.keys, n.width})) {}

  AnyValue given(const Tensor& tensor) {
    inputs.push_back(tensor);
    return g.input(std::to_string(g.size()), tensor.type());
  }
  AnyValue real(const Ints& shape) {
    return given(Tensor::random(DType::f32, shape, inputs.size()).cast(dtype));
  }
  /// `f` of each element's position in row-major order.
  AnyValue table(const Ints& shape, const auto& f, DType type = DType::i64) {
    Tensor tensor(DType::i64, shape);
    for (std::int64_t i = 0; std::int64_t& each : tensor.values<std::int64_t>()) each = f(i++);
    return given(tensor.cast(type));
  }
  /// Outputs `y`, and the gradients of all real inputs for a random head.
  Graph& with_gradients(const AnyValue& y) {
    g.output("y", y);
    std::vector<AnyValue> xs;
    for (const NodeId id : g.inputs()) {
      if (is_float(g.type({id}).element())) xs.push_back(g.value({id}));
    }
    const GradientOptions options{.heads = {real(y.shape().sizes())}, .allow_unused = true};
    for (const AnyValue& each : gradients({y}, xs, options)) g.output("", each);
    return g;
  }

  Graph g;
  Tensors inputs;
  DType dtype;
  AnyValue q;
  AnyValue k;
  AnyValue v;
};

}  // namespace tenon::test
