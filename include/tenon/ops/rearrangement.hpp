#pragma once

/// Fixed patterns of repeating, masking and moving elements.

#include <tenon/graph/graph.hpp>

namespace tenon {
namespace ops {

struct Tile {
  static constexpr auto sig = signature({.name = "Tile",
                                         .types = {"T: any"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "Copies of x, side by side."});
  Ints repeats{};
  static constexpr auto attrs =
      fields(field("repeats", &Tile::repeats, {.min = 0, .doc = "For each axis."}));

  void infer(Inference& types) const;
  AnyValue compose(AnyValue x) const;
};

struct Trilu {
  static constexpr auto sig = signature(
      {.name = "Trilu",
       .types = {"T: any"},
       .inputs = {"x: T[..., n, m]", "diagonal?: i64 // How far above the main one it lies."},
       .outputs = {"y: T[..., n, m]"},
       .doc = "A diagonal of each matrix and what lies on one side of it, with zeros elsewhere."});
  bool upper = true;
  static constexpr auto attrs = fields(field("upper", &Trilu::upper));

  AnyValue compose(AnyValue x, AnyValue diagonal) const;
};

/// Whether the channels of a block are [row, column, depth] or [depth, row, column].
enum class BlockOrder : std::uint8_t { depth_last, depth_first };

struct DepthToSpace {
  static constexpr auto sig = signature({.name = "DepthToSpace",
                                         .types = {"T: any"},
                                         .inputs = {"x: T[n, c, h, w]"},
                                         .outputs = {"y: T[n, depth, height, width]"},
                                         .doc = "Spreads each pixel's channels over a square."});
  std::int64_t block = 2;
  BlockOrder order = BlockOrder::depth_last;
  static constexpr auto attrs =
      fields(field("block", &DepthToSpace::block, {.min = 1, .max = 1 << 20, .doc = "Its side."}),
             field("order", &DepthToSpace::order,
                   {.choices = "depth_last|depth_first", .doc = "Among the channels of x."}));

  AnyValue compose(AnyValue x) const;
};

struct SpaceToDepth {
  static constexpr auto sig = signature({.name = "SpaceToDepth",
                                         .types = {"T: any"},
                                         .inputs = {"x: T[n, depth, height, width]"},
                                         .outputs = {"y: T[n, c, h, w]"},
                                         .doc = "The inverse of DepthToSpace."});
  std::int64_t block = 2;
  BlockOrder order = BlockOrder::depth_last;
  static constexpr auto attrs =
      fields(field("block", &SpaceToDepth::block, {.min = 1, .max = 1 << 20}),
             field("order", &SpaceToDepth::order, {.choices = "depth_last|depth_first"}));

  AnyValue compose(AnyValue x) const;
};

struct CenterCropPad {
  static constexpr auto sig =
      signature({.name = "CenterCropPad",
                 .types = {"T: any"},
                 .inputs = {"x: T"},
                 .outputs = {"y: T"},
                 .doc = "Crops or pads with zeros at both ends. An odd unit goes to the end."});
  Ints sizes{};
  Ints axes{};
  static constexpr auto attrs =
      fields(field("sizes", &CenterCropPad::sizes, {.min = 0, .doc = "Those that the axes get."}),
             field("axes", &CenterCropPad::axes, {.doc = "Empty means all."}));

  void infer(Inference& types) const;
  AnyValue compose(AnyValue x) const;
};

struct ReverseSequence {
  static constexpr auto sig =
      signature({.name = "ReverseSequence",
                 .types = {"T: any", "I: {i32, i64}"},
                 .inputs = {"x: T[...]", "lengths: I[batch]"},
                 .outputs = {"y: T[...]"},
                 .doc = "Reverses each sequence up to its length, and leaves the rest."});
  std::int64_t time_axis = 0;
  std::int64_t batch_axis = 1;
  static constexpr auto attrs = fields(field("time_axis", &ReverseSequence::time_axis),
                                       field("batch_axis", &ReverseSequence::batch_axis));

  AnyValue compose(AnyValue x, AnyValue lengths) const;
};

struct Col2Im {
  static constexpr auto sig =
      signature({.name = "Col2Im",
                 .types = {"T: numbers"},
                 .inputs = {"x: T[n, taps, windows] // The taps of each channel in turn."},
                 .outputs = {"y: T"},
                 .doc = "Images of 1 to 3 axes, as the sums of the windows that slide over them."});
  Ints sizes{};
  Ints kernel{};
  Ints strides{};
  Ints dilations{};
  Ints pads{};
  static constexpr auto attrs = fields(
      field("sizes", &Col2Im::sizes, {.min = 0, .doc = "Those of y's spatial axes."}),
      field("kernel", &Col2Im::kernel, {.min = 1, .doc = "This and the rest are as in Conv."}),
      field("strides", &Col2Im::strides, {.min = 1}),
      field("dilations", &Col2Im::dilations, {.min = 1}), field("pads", &Col2Im::pads, {.min = 0}));

  AnyValue compose(AnyValue x) const;
};

inline constexpr auto rearrangement =
    operators<Tile, Trilu, DepthToSpace, SpaceToDepth, CenterCropPad, ReverseSequence, Col2Im>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::rearrangement)&);

}  // namespace tenon
