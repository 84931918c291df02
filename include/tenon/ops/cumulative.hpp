#pragma once

/// Running sums and products along an axis: `g.add(ops::CumSum{.axis = 1}, x)`.

#include <tenon/graph/graph.hpp>

namespace tenon {
namespace detail {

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

  void lower(Lowering& node) const;
  std::vector<AnyValue> gradient(const Backward& node) const;
};

template <bool Multiplies>
inline constexpr bool is_builtin<Cumulative<Multiplies>> = true;

extern template struct Cumulative<false>;
extern template struct Cumulative<true>;

}  // namespace detail

namespace ops {

using CumSum = detail::Cumulative<false>;
using CumProd = detail::Cumulative<true>;

inline constexpr auto cumulative = operators<CumSum, CumProd>;

}  // namespace ops

extern template detail::Records detail::records(decltype(ops::cumulative)&);

}  // namespace tenon
