#pragma once

#include <tenon/graph/graph.hpp>

namespace tenon {
namespace detail {

AnyValue accumulated(AnyValue x, std::int64_t axis, bool exclusive, bool reverse, bool multiplies);

template <bool Multiplies>
struct Cumulative {
  static constexpr auto sig = signature(
      {.name = Multiplies ? "CumProd" : "CumSum",
       .types = {"T: numbers"},
       .inputs = {"x: T[...]"},
       .outputs = {"y: T[...]"},
       .doc = Multiplies ? "Running products along an axis." : "Running sums along an axis."});
  std::int64_t axis = 0;
  bool exclusive = false;
  bool reverse = false;
  static constexpr auto attrs = fields(
      field("axis", &Cumulative::axis),
      field("exclusive", &Cumulative::exclusive, {.doc = "Each leaves out its own element."}),
      field("reverse", &Cumulative::reverse, {.doc = "They run from the end."}));
  static constexpr auto axis_roles = along("axis", AxisRole::opaque);

  AnyValue compose(AnyValue x) const {
    return accumulated(x, axis, exclusive, reverse, Multiplies);
  }
};

}  // namespace detail

namespace ops {

using CumSum = detail::Cumulative<false>;
using CumProd = detail::Cumulative<true>;

inline constexpr auto cumulative = operators<CumSum, CumProd>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::cumulative)&);

}  // namespace tenon
