#pragma once

/// Operators that read a shape, or change it without moving elements: `g.add(ops::Flatten{}, x)`.

#include <tenon/ops/structural.hpp>

namespace tenon {
namespace ops {

struct ShapeOf {
  static constexpr auto sig = signature({.name = "ShapeOf",
                                         .inputs = {"unread x: any"},
                                         .outputs = {"shape: i64"},
                                         .doc = "The sizes of the axes from start up to end."});
  std::int64_t start = 0;
  std::int64_t end = max_rank;
  static constexpr auto attrs =
      fields(field("start", &ShapeOf::start), field("end", &ShapeOf::end));

  void infer(Inference& types) const;
  void lower(detail::Lowering& node) const;
};

struct Flatten {
  static constexpr auto sig = signature({.name = "Flatten",
                                         .types = {"T: any"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .traits = {.view = true},
                                         .doc = "The same elements as a matrix."});
  std::int64_t axis = 1;
  static constexpr auto attrs =
      fields(field("axis", &Flatten::axis, {.doc = "The first of the axes that form a row."}));

  void infer(Inference& types) const;
};

struct Squeeze {
  static constexpr auto sig = signature({.name = "Squeeze",
                                         .types = {"T: any"},
                                         .inputs = {"x: T"},
                                         .outputs = {"y: T"},
                                         .traits = {.view = true},
                                         .doc = "Removes axes of size 1."});
  Ints axes{};
  static constexpr auto attrs =
      fields(field("axes", &Squeeze::axes, {.doc = "Empty means all that have size 1."}));

  void infer(Inference& types) const;
};

struct Regroup {
  static constexpr auto sig =
      signature({.name = "Regroup",
                 .types = {"T: any"},
                 .inputs = {"x: T"},
                 .outputs = {"y: T"},
                 .traits = {.view = true},
                 .doc = "A reshape that merges and splits axes without knowing their sizes."});
  Ints codes{};
  bool reverse = false;
  static constexpr auto attrs = fields(
      field("codes", &Regroup::codes,
            {.min = -4,
             .doc = "Each takes the next axes of x. A size replaces one, 0 copies one, -1 is "
                    "what is left, -2 copies the rest, -3 merges two, and -4 splits one "
                    "into the two sizes that follow."}),
      field("reverse", &Regroup::reverse, {.doc = "Axes and codes are read from the end."}));

  void infer(Inference& types) const;
};

/// Broadcasts two values to their common shape. It adds an Expand only where one is needed.
std::pair<AnyValue, AnyValue> broadcast_together(AnyValue a, AnyValue b);

inline constexpr auto shaping = operators<ShapeOf, Flatten, Squeeze, Regroup>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::shaping)&);

}  // namespace tenon
