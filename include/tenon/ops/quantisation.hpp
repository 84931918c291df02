#pragma once

/// Linear quantisation. A scale or zero point is a scalar, a vector along `axis`, or with
/// `block_size` a tensor like x in which one element serves that many along `axis`.

#include <tenon/graph/graph.hpp>
#include <tenon/ops/window.hpp>

namespace tenon {
namespace ops {

struct Quantise {
  static constexpr auto sig = signature(
      {.name = "Quantise",
       .types = {"T: reals", "S: {reals, compact}", "Q: {i8, u8, i16, u16, i32, compact}"},
       .inputs = {"x: T[...]", "scale: S", "zero_point: Q"},
       .outputs = {"y: Q[...]"},
       .doc = "x / scale, rounded to nearest, plus the zero point, and kept in range."});
  std::int64_t axis = 1;
  std::int64_t block_size = 0;
  bool saturate = true;
  bool round_quotient = false;
  static constexpr auto attrs =
      fields(field("axis", &Quantise::axis), field("block_size", &Quantise::block_size, {.min = 0}),
             field("saturate", &Quantise::saturate,
                   {.doc = "Otherwise a float that is out of range becomes infinite or NaN."}),
             field("round_quotient", &Quantise::round_quotient,
                   {.doc = "The division runs in the type of the scale, even if that is a half "
                           "type. Otherwise it runs in f32 or wider."}));

  AnyValue compose(AnyValue x, AnyValue scale, AnyValue zero_point) const;
};

struct Dequantise {
  static constexpr auto sig =
      signature({.name = "Dequantise",
                 .types = {"T: floats", "Q: {i8, u8, i16, u16, i32, compact}"},
                 .inputs = {"x: Q[...]", "scale: T", "zero_point?: Q"},
                 .outputs = {"y: T[...]"},
                 .doc = "(x - zero_point) scale."});
  std::int64_t axis = 1;
  std::int64_t block_size = 0;
  static constexpr auto attrs = fields(field("axis", &Dequantise::axis),
                                       field("block_size", &Dequantise::block_size, {.min = 0}));

  AnyValue compose(AnyValue x, AnyValue scale, AnyValue zero_point) const;
  static Graph with_narrow_weights(Graph graph);
};

struct QuantiseDynamically {
  static constexpr auto sig = signature(
      {.name = "QuantiseDynamically",
       .types = {"T: floats"},
       .inputs = {"x: T[...]"},
       .outputs = {"y: u8[...]", "scale: T[]", "zero_point: u8[]"},
       .doc = "Quantises x with the scale and zero point that just cover its range and 0."});

  std::vector<AnyValue> compose(AnyValue x) const;
  static Graph with_narrow_weights(Graph graph);
};

struct MatMulNBits {
  static constexpr auto sig = signature(
      {.name = "MatMulNBits",
       .types = {"T: {f16, bf16, f32}", "Z: {u8, f16, bf16, f32}"},
       .inputs = {"a: T", "codes: u8 // [columns, blocks, block_size bits / 8], low bits first.",
                  "scales: T // [columns, blocks].",
                  "zero_points?: Z // Packed like the codes, or else like the scales.",
                  "groups?: i32 // For each step of the depth, its block.", "bias?: T"},
       .outputs = {"y: T"},
       .doc = "a times a matrix of (code - zero point) scale, with a scale for each block of each "
              "column. The zero point is 2^(bits - 1) unless it is given."});
  std::int64_t depth = 1;
  std::int64_t columns = 1;
  std::int64_t bits = 4;
  std::int64_t block_size = 32;
  std::int64_t accuracy_level = 0;
  static constexpr auto attrs = fields(
      field("depth", &MatMulNBits::depth, {.min = 1, .max = 1 << 30}),
      field("columns", &MatMulNBits::columns, {.min = 1, .max = 1 << 30}),
      field("bits", &MatMulNBits::bits, {.doc = "2, 4 or 8."}),
      field("block_size", &MatMulNBits::block_size,
            {.min = 16, .max = 1 << 30, .doc = "A power of two."}),
      field("accuracy_level", &MatMulNBits::accuracy_level,
            {.min = 0, .max = 4, .doc = "With 4, a may be rounded to 8 bits, a block at a time."}));

  void infer(Inference& types) const;
  AnyValue compose(AnyValue a, AnyValue codes, AnyValue scales, AnyValue zero_points,
                   AnyValue groups, AnyValue bias) const;
  static Graph with_narrow_weights(Graph graph);
};

struct GatherBlockQuantised {
  static constexpr auto sig = signature(
      {.name = "GatherBlockQuantised",
       .types = {"Q: {u8, i4, u4}", "I: {i32, i64}", "T: {f16, bf16, f32}"},
       .inputs = {"codes: Q", "indices: I", "scales: T", "zero_points?: Q"},
       .outputs = {"y: T"},
       .doc =
           "Gather from a table that is quantised in blocks. Codes and zero points in u8 are "
           "packed along the last axis, and their zero point is 2^(bits - 1) unless it is given."});
  std::int64_t gather_axis = 0;
  std::int64_t block_axis = 1;
  std::int64_t block_size = 128;
  std::int64_t bits = 4;
  static constexpr auto attrs =
      fields(field("gather_axis", &GatherBlockQuantised::gather_axis),
             field("block_axis", &GatherBlockQuantised::block_axis),
             field("block_size", &GatherBlockQuantised::block_size, {.min = 1, .max = 1 << 30}),
             field("bits", &GatherBlockQuantised::bits, {.doc = "2, 4 or 8, for codes in u8."}));

  AnyValue compose(AnyValue codes, AnyValue indices, AnyValue scales, AnyValue zero_points) const;
  static Graph with_narrow_weights(Graph graph);
};

struct MatMulInteger {
  static constexpr auto sig =
      signature({.name = "MatMulInteger",
                 .types = {"A: {i8, u8}", "B: {i8, u8}"},
                 .inputs = {"a: A", "b: B", "a_zero_point?: A // A vector has one for each row.",
                            "b_zero_point?: B // A vector has one for each column."},
                 .outputs = {"sums: i32"},
                 .doc = "The exact MatMul of a and b, each less its zero point."});

  AnyValue compose(AnyValue a, AnyValue b, AnyValue a_zero_point, AnyValue b_zero_point) const;
  static Graph with_narrow_weights(Graph graph);
};

struct ConvInteger {
  static constexpr auto sig =
      signature({.name = "ConvInteger",
                 .types = {"X: {i8, u8}", "W: {i8, u8}"},
                 .inputs = {"x: X", "weights: W", "x_zero_point?: X",
                            "weights_zero_point?: W // A vector has one for each filter."},
                 .outputs = {"sums: i32"},
                 .doc = "The exact Conv of x and the weights, each less its zero point."});
  Ints kernel{};
  Ints strides{};
  Ints dilations{};
  Ints pads{};
  AutoPad auto_pad = AutoPad::none;
  Channels channels = Channels::first;
  std::int64_t groups = 1;
  static constexpr auto attrs =
      detail::window_fields<ConvInteger>(field("groups", &ConvInteger::groups, {.min = 1}));

  AnyValue compose(AnyValue x, AnyValue weights, AnyValue x_zero_point,
                   AnyValue weights_zero_point) const;
  static Graph with_narrow_weights(Graph graph);
};

struct Requantise {
  static constexpr auto sig = signature(
      {.name = "Requantise",
       .types = {"S: floats", "Q: {i8, u8, compact}"},
       .inputs = {"sums: i32[...]", "a_scale: S // A vector has one for each row.", "b_scale: S",
                  "y_scale: S", "y_zero_point: Q", "bias?: i32"},
       .outputs = {"y: Q[...]"},
       .doc = "Quantises the sums of an integer product: (sums + bias) a_scale b_scale / y_scale, "
              "rounded to nearest, plus the zero point, and kept in range."});
  std::int64_t axis = -1;
  static constexpr auto attrs = fields(field(
      "axis", &Requantise::axis, {.doc = "The axis that vectors other than a_scale run along."}));

  AnyValue compose(AnyValue sums, AnyValue a_scale, AnyValue b_scale, AnyValue y_scale,
                   AnyValue y_zero_point, AnyValue bias) const;
};

struct BitCast {
  static constexpr auto sig = signature({.name = "BitCast",
                                         .types = {"From: any", "To: {numbers, compact}"},
                                         .inputs = {"x: From[...]"},
                                         .outputs = {"y: To[...]"},
                                         .doc = "The same bits, as another type of their width."});

  void infer(Inference& types) const;
  void lower(detail::Lowering& node) const;
  std::vector<AnyValue> gradient(const Backward& node) const;
};

inline constexpr auto quantisation =
    operators<Quantise, Dequantise, QuantiseDynamically, MatMulInteger, ConvInteger, Requantise,
              BitCast, MatMulNBits, GatherBlockQuantised>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::quantisation)&);

}  // namespace tenon
