#pragma once

#include <tenon/graph/graph.hpp>

namespace tenon {
namespace ops {

struct MatMul {
  static constexpr auto sig = signature(
      {.name = "MatMul",
       .types = {"T: numbers"},
       .inputs = {"a: T", "b: T"},
       .outputs = {"y: T"},
       .doc =
           "The matrix product as in NumPy: leading axes broadcast, and either may be a vector."});

  void infer(Inference& types) const;
  AxisMap axis_map(const Ports& ports) const;
  void lower(detail::Lowering& node) const;
};

struct Gemm {
  static constexpr auto sig = signature({.name = "Gemm",
                                         .types = {"T: numbers"},
                                         .inputs = {"a: T[a0, a1]", "b: T[b0, b1]", "c?: T"},
                                         .outputs = {"y: T[m, n]"},
                                         .doc = "alpha a b + beta c, where c may broadcast."});
  float alpha = 1;
  float beta = 1;
  bool transpose_a = false;
  bool transpose_b = false;
  static constexpr auto attrs =
      fields(field("alpha", &Gemm::alpha), field("beta", &Gemm::beta),
             field("transpose_a", &Gemm::transpose_a), field("transpose_b", &Gemm::transpose_b));

  AnyValue compose(AnyValue a, AnyValue b, AnyValue c) const;
};

inline constexpr auto linear = operators<MatMul, Gemm>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::linear)&);

}  // namespace tenon
