#pragma once

/// Reductions along axes: `g.add(ops::ReduceSum{.axes = {1}, .keep_dims = false}, x)`.

#include <tenon/graph/graph.hpp>

namespace tenon {
namespace detail {

enum class Reduction : std::uint8_t { sum, mean, product, min, max };

void infer_reduction(Inference& types, const Ints& axes, bool keep_dims);
void lower_reduction(Lowering& node, const Ints& axes, Reduction kind);
AnyValue reduction_gradient(const Backward& node, const Ints& axes, Reduction kind);

template <Reduction Kind>
struct Reduce {
  static constexpr auto sig = signature(
      {.name = std::array{"ReduceSum", "ReduceMean", "ReduceProd", "ReduceMin",
                          "ReduceMax"}[static_cast<int>(Kind)],
       .types = {Kind < Reduction::min ? "T: numbers" : "T: {bool, reals}"},
       .inputs = {"x: T"},
       .outputs = {"y: T"},
       .traits = {.additive = Kind == Reduction::sum, .averaging = Kind == Reduction::mean},
       .doc = "Combines all positions of some axes."});
  Ints axes{};
  bool keep_dims = true;
  static constexpr auto attrs =
      fields(field("axes", &Reduce::axes, {.doc = "Empty means all."}),
             field("keep_dims", &Reduce::keep_dims, {.doc = "They stay, with size 1."}));
  static constexpr auto axis_roles = along("axes", AxisRole::reduced);

  void infer(Inference& types) const { infer_reduction(types, axes, keep_dims); }
  void lower(Lowering& node) const { lower_reduction(node, axes, Kind); }
  std::vector<AnyValue> gradient(const Backward& node) const {
    return {reduction_gradient(node, axes, Kind)};
  }
};

AnyValue position_of_extreme(AnyValue x, std::int64_t axis, bool keep_dims, bool last,
                             Reduction kind);

template <Reduction Kind>
struct ArgReduce {
  static constexpr auto sig =
      signature({.name = Kind == Reduction::min ? "ArgMin" : "ArgMax",
                 .types = {"T: reals"},
                 .inputs = {"x: T"},
                 .outputs = {"position: i64"},
                 .doc = "The first position along an axis that holds its extreme, or a NaN."});
  std::int64_t axis = 0;
  bool keep_dims = true;
  bool last = false;
  static constexpr auto attrs =
      fields(field("axis", &ArgReduce::axis),
             field("keep_dims", &ArgReduce::keep_dims, {.doc = "It stays, with size 1."}),
             field("last", &ArgReduce::last, {.doc = "The last such position instead."}));
  static constexpr auto axis_roles = along("axis", AxisRole::reduced);

  void infer(Inference& types) const { infer_reduction(types, {axis}, keep_dims); }
  AnyValue compose(AnyValue x) const { return position_of_extreme(x, axis, keep_dims, last, Kind); }
};

template <Reduction Kind>
inline constexpr bool is_builtin<Reduce<Kind>> = true;
template <Reduction Kind>
inline constexpr bool is_builtin<ArgReduce<Kind>> = true;

}  // namespace detail

namespace ops {

using ReduceSum = detail::Reduce<detail::Reduction::sum>;
using ReduceMean = detail::Reduce<detail::Reduction::mean>;
using ReduceProd = detail::Reduce<detail::Reduction::product>;
using ReduceMin = detail::Reduce<detail::Reduction::min>;
using ReduceMax = detail::Reduce<detail::Reduction::max>;
using ArgMin = detail::ArgReduce<detail::Reduction::min>;
using ArgMax = detail::ArgReduce<detail::Reduction::max>;

inline constexpr auto reduction =
    operators<ReduceSum, ReduceMean, ReduceProd, ReduceMin, ReduceMax, ArgMin, ArgMax>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::reduction)&);

}  // namespace tenon
