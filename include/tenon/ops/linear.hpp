#pragma once

/// Matrix products and other linear algebra: `g.add(ops::MatMul{}, a, b)`.

#include <tenon/graph/graph.hpp>

namespace tenon {
namespace ops {

struct MatMul {
  static constexpr auto sig = signature(
      {.name = "MatMul",
       .types = {"T: numbers"},
       .inputs = {"a: T", "b: T"},
       .outputs = {"y: T"},
       .traits = {.additive = true},
       .doc =
           "The matrix product as in NumPy: leading axes broadcast, and either may be a vector."});
  bool transpose_a = false;
  bool transpose_b = false;
  static constexpr auto attrs =
      fields(field("transpose_a", &MatMul::transpose_a,
                   {.doc = "Swaps its last two axes, if it has two."}),
             field("transpose_b", &MatMul::transpose_b, {.doc = "Likewise."}));

  void infer(Inference& types) const;
  AxisMap axis_map(const Ports& ports) const;
  void lower(detail::Lowering& node) const;
  std::vector<AnyValue> gradient(const Backward& node) const;
  static std::vector<Rule> rules();
  static std::vector<Rule> raising_rules();
  static Op for_packed_weights(const Ints& sides);
  static Graph with_narrow_weights(Graph graph);
};

struct Einsum {
  static constexpr auto sig = signature(
      {.name = "Einsum",
       .types = {"T: numbers"},
       .inputs = {"factors...: T"},
       .outputs = {"y: T"},
       .traits = {.additive = true},
       .doc = "Sums of products in Einstein's notation, as in NumPy. Axes of size 1 broadcast."});
  std::string equation{};
  static constexpr auto attrs = fields(field(
      "equation", &Einsum::equation,
      {.doc =
           "As in \"...ij,...jk->...ik\". Without an arrow, the output has the ellipsis and then "
           "the letters that occur once, sorted."}));

  int input_count() const;
  void infer(Inference& types) const;
  AxisMap axis_map(const Ports& ports) const;
  void lower(detail::Lowering& node) const;
  std::vector<AnyValue> gradient(const Backward& node) const;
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
  static Graph with_narrow_weights(Graph graph);
};

struct Dense {
  static constexpr auto sig = signature(
      {.name = "Dense",
       .types = {"T: numbers"},
       .inputs = {"x: T // A batch of samples.",
                  "weight: T[units, features] // A row for each unit.", "bias?: T[units]"},
       .outputs = {"y: T"},
       .aliases = {"FullyConnected"},
       .support_level = 1,
       .doc = "A layer: x times the transposed weight, plus the bias."});
  std::int64_t units = 1;
  bool has_bias = true;
  bool flatten = true;
  static constexpr auto attrs =
      fields(field("units", &Dense::units, {.min = 1}), field("has_bias", &Dense::has_bias),
             field("flatten", &Dense::flatten,
                   {.doc = "The features are all axes but the first, not just the last."}));

  int input_count() const { return has_bias ? 3 : 2; }
  void infer(Inference& types) const;
  AnyValue compose(AnyValue x, AnyValue weight, AnyValue bias) const;
};

struct Det {
  static constexpr auto sig =
      signature({.name = "Det",
                 .types = {"T: floats"},
                 .inputs = {"x: T[..., n, n]"},
                 .outputs = {"y: T[...]"},
                 .doc = "The determinant of each matrix. Its gradient holds for regular ones."});

  AnyValue compose(AnyValue x) const;
};

inline constexpr auto linear = operators<MatMul, Einsum, Gemm, Dense, Det>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::linear)&);

}  // namespace tenon
