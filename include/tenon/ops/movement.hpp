#pragma once

/// Operators that join, split, slice, pad and gather tensors:
/// `g.add(ops::Concat{.axis = 1}, a, b)`.

#include <tenon/graph/graph.hpp>

namespace tenon {
namespace ops {

struct Concat {
  static constexpr auto sig = signature({.name = "Concat",
                                         .types = {"T: any"},
                                         .inputs = {"parts...: T"},
                                         .outputs = {"whole: T"},
                                         .doc = "Joins one or more tensors along an axis."});
  std::int64_t axis = 0;
  static constexpr auto attrs = fields(field("axis", &Concat::axis));
  static constexpr auto axis_roles = along("axis", AxisRole::opaque);

  void infer(Inference& types) const;
  void lower(detail::Lowering& node) const;
  std::vector<AnyValue> gradient(const Backward& node) const;
};

struct Split {
  static constexpr auto sig = signature({.name = "Split",
                                         .types = {"T: any"},
                                         .inputs = {"whole: T"},
                                         .outputs = {"parts...: T"},
                                         .doc = "Cuts a tensor along an axis."});
  std::int64_t axis = 0;
  int count = 2;
  std::vector<std::int64_t> sizes{};
  static constexpr auto attrs = fields(
      field("axis", &Split::axis),
      field("count", &Split::count,
            {.min = 1,
             .max = 1 << 20,
             .doc = "Without sizes: this many equal parts, of which the last may be short."}),
      field("sizes", &Split::sizes, {.min = 0, .doc = "The size of each part."}));
  static constexpr auto axis_roles = along("axis", AxisRole::opaque);

  int output_count() const { return sizes.empty() ? count : static_cast<int>(sizes.size()); }
  void infer(Inference& types) const;
  void lower(detail::Lowering& node) const;
  std::vector<AnyValue> gradient(const Backward& node) const;
};

struct Slice {
  static constexpr auto sig = signature(
      {.name = "Slice",
       .types = {"T: any"},
       .inputs = {"x: T"},
       .outputs = {"y: T"},
       .doc = "x[start:end:step] on some axes. Negative positions count from the end, and "
              "positions out of range are clamped."});
  Ints starts{};
  Ints ends{};
  Ints axes{};
  Ints steps{};
  static constexpr auto attrs =
      fields(field("starts", &Slice::starts), field("ends", &Slice::ends),
             field("axes", &Slice::axes, {.doc = "Empty means the first ones."}),
             field("steps", &Slice::steps, {.doc = "Empty means 1."}));
  static constexpr auto axis_roles = along("axes", AxisRole::opaque);

  void infer(Inference& types) const;
  std::optional<Reach> reach(const Ports& ports, int axis) const;
  void lower(detail::Lowering& node) const;
  std::vector<AnyValue> gradient(const Backward& node) const;
};

struct Unslice {
  static constexpr auto sig =
      signature({.name = "Unslice",
                 .types = {"T: any"},
                 .inputs = {"x: T"},
                 .outputs = {"y: T"},
                 .doc = "The adjoint of Slice: zeros, with x at start, start + step and so on."});
  Ints sizes{};
  Ints starts{};
  Ints axes{};
  Ints steps{};
  static constexpr auto attrs = fields(
      field("sizes", &Unslice::sizes, {.min = 0, .doc = "Those that the axes get."}),
      field("starts", &Unslice::starts, {.min = 0}),
      field("axes", &Unslice::axes, {.doc = "Empty means all."}), field("steps", &Unslice::steps));
  static constexpr auto axis_roles = along("axes", AxisRole::opaque);

  void infer(Inference& types) const;
  void lower(detail::Lowering& node) const;
  std::vector<AnyValue> gradient(const Backward& node) const;
};

struct SliceLike {
  static constexpr auto sig = signature({.name = "SliceLike",
                                         .types = {"T: any"},
                                         .inputs = {"x: T", "unread like: any"},
                                         .outputs = {"y: T"},
                                         .doc = "Cuts some axes of x to the sizes that like has."});
  Ints axes{};
  Ints starts{};
  bool centred = false;
  static constexpr auto attrs = fields(
      field("axes", &SliceLike::axes, {.doc = "Empty means all."}),
      field("starts", &SliceLike::starts, {.min = 0, .max = 1 << 30, .doc = "Empty means 0."}),
      field("centred", &SliceLike::centred, {.doc = "Takes the middle, whatever the starts."}));

  void infer(Inference& types) const;
  AnyValue compose(AnyValue x, AnyValue like) const;
};

struct Pad {
  static constexpr auto sig = signature({.name = "Pad",
                                         .types = {"T: any"},
                                         .inputs = {"x: T", "value?: T[]"},
                                         .outputs = {"y: T"},
                                         .doc = "Adds a border, by default of zeros."});
  enum class Mode : std::uint8_t { constant, edge, reflect, wrap };
  List<std::int64_t, 2 * max_rank> pads{};
  Ints axes{};
  Mode mode = Mode::constant;
  static constexpr auto attrs = fields(
      field("pads", &Pad::pads, {.doc = "Before each axis, then after each. Negative ones crop."}),
      field("axes", &Pad::axes, {.doc = "Empty means all."}),
      field("mode", &Pad::mode, {.choices = "constant|edge|reflect|wrap"}));
  static constexpr auto axis_roles = along("axes", AxisRole::opaque);

  void infer(Inference& types) const;
  std::optional<Reach> reach(const Ports& ports, int axis) const;
  void lower(detail::Lowering& node) const;
  std::vector<AnyValue> gradient(const Backward& node) const;
};

struct Gather {
  static constexpr auto sig =
      signature({.name = "Gather",
                 .types = {"T: any", "I: {i32, i64}"},
                 .inputs = {"x: T", "indices: I"},
                 .outputs = {"y: T"},
                 .doc = "Picks positions of one axis, which the axes of the indices replace."});
  std::int64_t axis = 0;
  static constexpr auto attrs = fields(field("axis", &Gather::axis));
  static constexpr auto axis_roles = along("axis", AxisRole::opaque);

  void infer(Inference& types) const;
  void lower(detail::Lowering& node) const;
  std::vector<AnyValue> gradient(const Backward& node) const;
};

struct Pick {
  static constexpr auto sig =
      signature({.name = "Pick",
                 .types = {"T: any", "I: {i32, i64}"},
                 .inputs = {"x: T", "indices: I // They have one axis less than x, and broadcast."},
                 .outputs = {"y: T"},
                 .doc = "y[i...] = x[indices[i...], i...]. A negative index counts from the end."});

  void infer(Inference& types) const;
  AxisMap axis_map(const Ports& ports) const;
  void lower(detail::Lowering& node) const;
  std::vector<AnyValue> gradient(const Backward& node) const;
};

struct Unpick {
  static constexpr auto sig = signature(
      {.name = "Unpick",
       .types = {"T: numbers", "I: {i32, i64}"},
       .inputs = {"x: T", "indices: I // They have the rank of x, and broadcast to it."},
       .outputs = {"y: T"},
       .traits = {.additive = true},
       .doc = "The adjoint of Pick: zeros, with each x[i...] added to y[indices[i...], i...]."});
  std::int64_t size = 1;
  Ints summed{};
  static constexpr auto attrs = fields(
      field("size", &Unpick::size, {.min = 0, .doc = "Of the first axis of y."}),
      field("summed", &Unpick::summed, {.min = 0, .doc = "The axes of x that have size 1 in y."}));

  void infer(Inference& types) const;
  AxisMap axis_map(const Ports& ports) const;
  void lower(detail::Lowering& node) const;
  std::vector<AnyValue> gradient(const Backward& node) const;
};

struct SwapAxes {
  static constexpr auto sig = signature({.name = "SwapAxes",
                                         .types = {"T: any"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .doc = "The Transpose of two axes, for any rank."});
  std::int64_t first = 0;
  std::int64_t second = 1;
  static constexpr auto attrs =
      fields(field("first", &SwapAxes::first), field("second", &SwapAxes::second));

  AnyValue compose(AnyValue x) const;
};

inline constexpr auto movement =
    operators<Concat, Split, Slice, Unslice, SliceLike, Pad, Gather, Pick, Unpick, SwapAxes>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::movement)&);

}  // namespace tenon
