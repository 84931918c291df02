#pragma once

#include <tenon/ops/builtins.hpp>

#include "support/support.hpp"

namespace tenon::test {

inline Tensor random_bytes(const Ints& shape, std::uint32_t seed) {
  Tensor bytes(DType::u8, shape);
  for (std::uint8_t& byte : bytes.values<std::uint8_t>())
    byte = (seed = seed * 1664525 + 1013904223) >> 24;
  return bytes;
}

inline int code_at(const Tensor& bytes, std::int64_t row, std::int64_t i, std::int64_t bits) {
  const std::int64_t at = row * (bytes.size() / bytes.shape()[0]) + i * bits / 8;
  return bytes.values<std::uint8_t>()[at] >> (i * bits % 8) & ((1 << bits) - 1);
}

/// A MatMulNBits with random weights.
struct BlockProduct {
  ops::MatMulNBits op;
  std::optional<DType> zero_type{};
  std::int64_t blocks = detail::ceil_div(op.depth, op.block_size);
  Tensor codes = random_bytes({op.columns, blocks, op.block_size* op.bits / 8}, 1);
  Tensor scales = Tensor::random(DType::f32, {op.columns, blocks}, 2);
  Tensor zeros = zero_type == DType::u8
                     ? random_bytes({op.columns, detail::ceil_div(blocks* op.bits, 8)}, 3)
                     : Tensor::random(DType::f32, {op.columns, blocks}, 3, 2);
  Tensor bias = Tensor::random(DType::f32, {op.columns}, 4);

  AnyValue add(const AnyValue& a) const {
    Graph& g = a.graph();
    const AnyValue points = zero_type ? g.constant(zeros) : AnyValue();
    return g.value({g.add_node(
        op, {a, g.constant(codes), g.constant(scales), points, {}, g.constant(bias)}, "layer")});
  }
  Graph graph(const Dim& rows) const {
    Graph g;
    g.output("y", add(g.input<float>("a", {rows, op.depth})));
    return g;
  }

  double weight(std::int64_t k, std::int64_t j) const {
    const std::int64_t block = k / op.block_size;
    const double zero = !zero_type ? 1 << (op.bits - 1)
                        : zero_type == DType::u8
                            ? code_at(zeros, j, block, op.bits)
                            : double{zeros.values<float>()[j * blocks + block]};
    return (code_at(codes, j, k, op.bits) - zero) * scales.values<float>()[j * blocks + block];
  }
  Tensor expected(const Tensor& a) const {
    const std::vector<double> x = a.to_vector<double>();
    std::vector<double> y(a.shape()[0] * op.columns);
    for (std::int64_t j = 0; j < op.columns; ++j) {
      for (std::int64_t k = 0; k < op.depth; ++k) {
        const double w = weight(k, j);
        for (std::int64_t i = 0; i < a.shape()[0]; ++i)
          y[i * op.columns + j] += x[i * op.depth + k] * w;
      }
      for (std::int64_t i = 0; i < a.shape()[0]; ++i)
        y[i * op.columns + j] += bias.values<float>()[j];
    }
    return Tensor::of({a.shape()[0], op.columns}, y).cast(DType::f32);
  }
};

}  // namespace tenon::test
