#pragma once

/// The operators that stand for calls on 8-bit integers. Only `compile` makes them.

#include <tenon/graph/graph.hpp>
#include <tenon/ops/window.hpp>

#include "engine/integer_layout.hpp"

namespace tenon::detail {

/// An IntegerLayout as an attribute.
Ints as_attribute(const IntegerLayout& layout);

/// MatMulInteger plus a bias, for weights that are packed as `engine/integer_layout.hpp` says.
struct PackedMatMulInteger {
  static constexpr auto sig = signature({.name = "PackedMatMulInteger",
                                         .types = {"X: {i8, u8}"},
                                         .inputs = {"x: X", "weights: u8[size]", "zero_point: X[]"},
                                         .outputs = {"sums: i32"}});
  Ints packing{};
  static constexpr auto attrs = fields(field("packing", &PackedMatMulInteger::packing));

  void infer(Inference& types) const;
  AxisMap axis_map(const Ports& ports) const;
  void lower(Lowering& node) const;
};

/// Likewise for ConvInteger, with one group or with one for each channel.
struct PackedConvInteger {
  static constexpr auto sig = signature({.name = "PackedConvInteger",
                                         .types = {"X: {i8, u8}"},
                                         .inputs = {"x: X", "weights: u8[size]", "zero_point: X[]"},
                                         .outputs = {"sums: i32"}});
  Ints kernel{};
  Ints strides{};
  Ints dilations{};
  Ints pads{};
  ops::AutoPad auto_pad = ops::AutoPad::none;
  ops::Channels channels = ops::Channels::first;
  Ints packing{};
  static constexpr auto attrs =
      window_fields<PackedConvInteger>(field("packing", &PackedConvInteger::packing));

  void infer(Inference& types) const;
  AxisMap axis_map(const Ports& ports) const;
  std::optional<Relayout> relayout(const Ports& ports, const Permutation& offered) const;
  void lower(Lowering& node) const;
};

/// QuantiseDynamically as one call.
struct DynamicQuantiser {
  static constexpr auto sig =
      signature({.name = "DynamicQuantiser",
                 .inputs = {"x: f32[...]"},
                 .outputs = {"y: u8[...]", "scale: f32[]", "zero_point: u8[]"}});

  std::optional<Relayout> relayout(const Ports& ports, const Permutation& offered) const;
  void lower(Lowering& node) const;
};

}  // namespace tenon::detail
