#pragma once

/// Operators that choose elements by their values.
///
/// Where the size of a result depends on the data, the operator is composed of parts whose sizes
/// do not, and of one whose attribute is deferred to a count. So only a `Model` can run it.

#include <tenon/graph/graph.hpp>

namespace tenon {
namespace ops {

struct ArgSort {
  static constexpr auto sig =
      signature({.name = "ArgSort",
                 .types = {"T: {bool, reals}"},
                 .inputs = {"x: T[..., n]"},
                 .outputs = {"positions: i64[..., k]"},
                 .doc = "The positions along the last axis, in the order of their elements. Equal "
                        "elements keep their order, and NaN is the largest."});
  std::int64_t count = -1;
  bool descending = false;
  static constexpr auto attrs =
      fields(field("count", &ArgSort::count, {.min = -1, .doc = "How many to give. -1 means all."}),
             field("descending", &ArgSort::descending));

  void infer(Inference& types) const;
  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs, Workspace& workspace);
};

struct TopK {
  static constexpr auto sig =
      signature({.name = "TopK",
                 .types = {"T: reals"},
                 .inputs = {"x: T"},
                 .outputs = {"values: T", "positions: i64"},
                 .doc = "The k largest or smallest elements along an axis, the most extreme "
                        "first. Equal elements keep their order, and NaN is the largest."});
  std::int64_t k = 1;
  std::int64_t axis = -1;
  bool largest = true;
  static constexpr auto attrs = fields(field("k", &TopK::k, {.min = 0}), field("axis", &TopK::axis),
                                       field("largest", &TopK::largest));
  static constexpr auto axis_roles = along("axis", AxisRole::opaque);

  std::vector<AnyValue> compose(AnyValue x) const;
};

struct NonZero {
  static constexpr auto sig =
      signature({.name = "NonZero",
                 .types = {"T: {bool, reals}"},
                 .inputs = {"x: T"},
                 .outputs = {"positions: i64[rank, count]"},
                 .doc = "A column of indices for each element that is not 0, in row-major order."});

  void infer(Inference& types) const;
  AnyValue compose(AnyValue x) const;
};

struct Compress {
  static constexpr auto sig = signature(
      {.name = "Compress",
       .types = {"T: any"},
       .inputs = {"x: T", "keep: bool[n] // If it is shorter than the axis, the rest go."},
       .outputs = {"y: T"},
       .doc = "The positions of an axis at which a mask is true."});
  std::int64_t axis = 0;
  static constexpr auto attrs = fields(field("axis", &Compress::axis));

  AnyValue compose(AnyValue x, AnyValue keep) const;
};

struct Unique {
  static constexpr auto sig =
      signature({.name = "Unique",
                 .types = {"T: {bool, reals}"},
                 .inputs = {"x: T"},
                 .outputs = {"y: T", "firsts: i64[m] // Where each first occurs in x.",
                             "labels: i64[n] // Where each slice of x is in y.", "counts: i64[m]"},
                 .doc = "The distinct slices along an axis. All NaNs are equal."});
  std::int64_t axis = 0;
  bool sorted = true;
  static constexpr auto attrs =
      fields(field("axis", &Unique::axis),
             field("sorted", &Unique::sorted, {.doc = "If not, they come as they first occur."}));

  std::vector<AnyValue> compose(AnyValue x) const;
};

struct UniquePadded {
  static constexpr auto sig = signature(
      {.name = "UniquePadded",
       .types = {"T: {bool, reals}"},
       .inputs = {"rows: T[n, length]"},
       .outputs = {"firsts: i64[n]", "labels: i64[n]", "counts: i64[n]", "distinct: i64[1]"},
       .doc = "Unique on the rows of a matrix, with fixed sizes: beyond the number of distinct "
              "rows, firsts and counts hold zeros."});
  bool sorted = true;
  static constexpr auto attrs = fields(field("sorted", &UniquePadded::sorted));

  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs);
};

struct NonMaxSuppression {
  static constexpr auto sig = signature(
      {.name = "NonMaxSuppression",
       .types = {"T: {f32, f64}"},
       .inputs = {"boxes: T[images, n, 4]", "scores: T[images, classes, n]"},
       .outputs = {"kept: i64[count, 3] // An image, a class and a box."},
       .doc = "For each class, keeps the best boxes that overlap no better one too much."});
  std::int64_t limit = 0;
  float max_overlap = 0;
  float score_threshold = std::numeric_limits<float>::lowest();
  bool centred = false;
  static constexpr auto attrs =
      fields(field("limit", &NonMaxSuppression::limit,
                   {.doc = "The most boxes to keep for each class of each image."}),
             field("max_overlap", &NonMaxSuppression::max_overlap,
                   {.min = 0, .max = 1, .doc = "As intersection over union."}),
             field("score_threshold", &NonMaxSuppression::score_threshold,
                   {.doc = "A box must score more than this."}),
             field("centred", &NonMaxSuppression::centred,
                   {.doc = "A box is a centre and a size, not two corners."}));

  AnyValue compose(AnyValue boxes, AnyValue scores) const;
};

struct NonMaxSuppressionPadded {
  static constexpr auto sig = signature(
      {.name = "NonMaxSuppressionPadded",
       .types = {"T: {f32, f64}"},
       .inputs = {"boxes: T[images, n, 4]", "scores: T[images, classes, n]"},
       .outputs = {"kept: i64[room, 3]", "count: i64[1]", "hidden workspace: i64[n]"},
       .doc = "NonMaxSuppression with a fixed size: the rows beyond the count hold zeros."});
  std::int64_t limit = 0;
  float max_overlap = 0;
  float score_threshold = std::numeric_limits<float>::lowest();
  bool centred = false;
  static constexpr auto attrs =
      fields(field("limit", &NonMaxSuppressionPadded::limit),
             field("max_overlap", &NonMaxSuppressionPadded::max_overlap, {.min = 0, .max = 1}),
             field("score_threshold", &NonMaxSuppressionPadded::score_threshold),
             field("centred", &NonMaxSuppressionPadded::centred));

  void infer(Inference& types) const;
  static void compute_raw(const void* self, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs);
};

inline constexpr auto selection = operators<ArgSort, TopK, NonZero, Compress, Unique, UniquePadded,
                                            NonMaxSuppression, NonMaxSuppressionPadded>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::selection)&);

}  // namespace tenon
