#pragma once

#include <tenon/graph/graph.hpp>

namespace tenon {
namespace detail {

enum class Reduction : std::uint8_t { sum, mean, product, min, max };

void infer_reduction(Inference& types, const Ints& axes, bool keep_dims);
void lower_reduction(Lowering& node, const Ints& axes, Reduction kind);

template <Reduction Kind>
struct Reduce {
  static constexpr auto sig =
      signature({.name = std::array{"ReduceSum", "ReduceMean", "ReduceProd", "ReduceMin",
                                    "ReduceMax"}[static_cast<int>(Kind)],
                 .types = {Kind < Reduction::min ? "T: numbers" : "T: {bool, reals}"},
                 .inputs = {"x: T"},
                 .outputs = {"y: T"},
                 .doc = "Combines all positions of some axes."});
  Ints axes{};
  bool keep_dims = true;
  static constexpr auto attrs =
      fields(field("axes", &Reduce::axes, {.doc = "Empty means all."}),
             field("keep_dims", &Reduce::keep_dims, {.doc = "They stay, with size 1."}));
  static constexpr auto axis_roles = along("axes", AxisRole::reduced);

  void infer(Inference& types) const { infer_reduction(types, axes, keep_dims); }
  void lower(Lowering& node) const { lower_reduction(node, axes, Kind); }
};

}  // namespace detail

namespace ops {

using ReduceSum = detail::Reduce<detail::Reduction::sum>;
using ReduceMean = detail::Reduce<detail::Reduction::mean>;
using ReduceProd = detail::Reduce<detail::Reduction::product>;
using ReduceMin = detail::Reduce<detail::Reduction::min>;
using ReduceMax = detail::Reduce<detail::Reduction::max>;

inline constexpr auto reduction =
    operators<ReduceSum, ReduceMean, ReduceProd, ReduceMin, ReduceMax>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::reduction)&);

}  // namespace tenon
