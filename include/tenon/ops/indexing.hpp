#pragma once

/// Reading and writing at positions that a tensor holds. A negative index counts from the end, and
/// one out of range is an error, unless an operator says otherwise.

#include <tenon/graph/graph.hpp>

namespace tenon {
namespace ops {

/// How an update meets the value that is there. With `none`, the last update replaces it. A
/// mean counts that value too, and rounds integers down.
enum class ScatterReduction : std::uint8_t { none, add, mul, min, max, mean };

}  // namespace ops

namespace detail {

template <class D>
constexpr auto scatter_reduction_field() {
  return field("reduction", &D::reduction,
               {.choices = "none|add|mul|min|max|mean",
                .doc = "How an update meets the value that is there. With none, the last wins."});
}

}  // namespace detail

namespace ops {

struct GatherElements {
  static constexpr auto sig =
      signature({.name = "GatherElements",
                 .types = {"T: any", "I: {i32, i64}"},
                 .inputs = {"x: T", "indices: I[...] // Of the rank of x."},
                 .outputs = {"y: T[...]"},
                 .doc = "y[i, j, k] = x[i, indices[i, j, k], k], and so on for any axis."});
  std::int64_t axis = 0;
  static constexpr auto attrs = fields(field("axis", &GatherElements::axis));

  AnyValue compose(AnyValue x, AnyValue indices) const;
};

struct GatherND {
  static constexpr auto sig = signature(
      {.name = "GatherND",
       .types = {"T: any", "I: {i32, i64}"},
       .inputs = {"x: T", "indices: I // Each row is a position in the leading axes of x."},
       .outputs = {"y: T"},
       .doc = "y[i...] = x[indices[i..., 0], indices[i..., 1], ...]."});
  int batch_dims = 0;
  static constexpr auto attrs =
      fields(field("batch_dims", &GatherND::batch_dims,
                   {.min = 0,
                    .max = max_rank,
                    .doc = "The number of axes that both inputs have before those."}));

  void infer(Inference& types) const;
  AnyValue compose(AnyValue x, AnyValue indices) const;
};

struct ScatterElements {
  static constexpr auto sig =
      signature({.name = "ScatterElements",
                 .types = {"T: {bool, reals}", "I: {i32, i64}"},
                 .inputs = {"x: T[...]", "updates: T", "indices: I"},
                 .outputs = {"y: T[...]"},
                 .doc = "x, with the updates written where GatherElements would read them."});
  std::int64_t axis = 0;
  ScatterReduction reduction = ScatterReduction::none;
  static constexpr auto attrs = fields(field("axis", &ScatterElements::axis),
                                       detail::scatter_reduction_field<ScatterElements>());

  AnyValue compose(AnyValue x, AnyValue updates, AnyValue indices) const;
};

struct ScatterND {
  static constexpr auto sig =
      signature({.name = "ScatterND",
                 .types = {"T: {bool, reals}", "I: {i32, i64}"},
                 .inputs = {"x: T[...]", "updates: T", "indices: I"},
                 .outputs = {"y: T[...]"},
                 .doc = "x, with the updates written where GatherND would read them."});
  ScatterReduction reduction = ScatterReduction::none;
  static constexpr auto attrs = fields(detail::scatter_reduction_field<ScatterND>());

  AnyValue compose(AnyValue x, AnyValue updates, AnyValue indices) const;
};

struct ScatterRows {
  static constexpr auto sig =
      signature({.name = "ScatterRows",
                 .types = {"T: {i64, u64, f32, f64}"},
                 .inputs = {"x: T[n, k]", "updates: T[m, k]", "rows: i64[m]"},
                 .outputs = {"y: T[n, k]"},
                 .doc = "x, with each update written to its row in turn. The other scatters "
                        "become this, unless they add."});
  ScatterReduction reduction = ScatterReduction::none;
  static constexpr auto attrs =
      fields(field("reduction", &ScatterRows::reduction, {.choices = "none|add|mul|min|max"}));

  static void compute_raw(const void* descriptor, std::span<const detail::RawTensor> inputs,
                          std::span<const detail::RawTensor> outputs);
  std::vector<AnyValue> gradient(const Backward& node) const;
};

struct TensorScatter {
  static constexpr auto sig = signature(
      {.name = "TensorScatter",
       .types = {"T: any"},
       .inputs = {"cache: T[...]",
                  "update: T // Like the cache, but perhaps shorter along the axis.",
                  "starts?: i64[batch] // For each position of axis 0. By default 0."},
       .outputs = {"y: T[...]"},
       .doc = "The cache, with the update written over a run of positions along an axis."});
  enum class Mode : std::uint8_t { linear, circular };
  std::int64_t axis = -2;
  Mode mode = Mode::linear;
  static constexpr auto attrs =
      fields(field("axis", &TensorScatter::axis),
             field("mode", &TensorScatter::mode,
                   {.choices = "linear|circular", .doc = "Whether a run may wrap around."}));

  AnyValue compose(AnyValue cache, AnyValue update, AnyValue starts) const;
};

struct OneHot {
  static constexpr auto sig = signature(
      {.name = "OneHot",
       .types = {"T: any", "I: reals"},
       .inputs = {"values: T[2] // Off, and on.", "indices: I"},
       .outputs = {"y: T"},
       .doc = "Adds an axis that is on at each index. One out of range leaves it all off."});
  std::int64_t depth = 1;
  std::int64_t axis = -1;
  bool wraps = true;
  static constexpr auto attrs =
      fields(field("depth", &OneHot::depth, {.min = 0, .doc = "The size of the new axis."}),
             field("axis", &OneHot::axis, {.doc = "Its position in y."}),
             field("wraps", &OneHot::wraps, {.doc = "A negative index counts from the end."}));

  void infer(Inference& types) const;
  AnyValue compose(AnyValue values, AnyValue indices) const;
};

inline constexpr auto indexing = operators<GatherElements, GatherND, ScatterElements, ScatterND,
                                           ScatterRows, TensorScatter, OneHot>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::indexing)&);

}  // namespace tenon
