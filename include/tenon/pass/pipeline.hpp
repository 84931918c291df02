#pragma once

/// Chains passes with `|`, and checks at compile time that each gets the analyses that it needs:
///
///     Program program = (infer | fold | fuse | plan_memory | lower(cpu()))(graph);

#include <boost/hana/concat.hpp>
#include <boost/hana/fold_left.hpp>
#include <boost/hana/tuple.hpp>

#include <tenon/graph/graph.hpp>

namespace tenon {

/// A list of analyses, such as `Inferred` and `MemoryPlan`. A pass declares
/// `using needs = Analyses<...>` and `using provides = Analyses<...>`.
///
/// Any later pass is taken to outdate an analysis, unless the analysis has
/// `static constexpr bool lasting = true` or the pass has
/// `static constexpr bool reads_only = true`.
template <class... Each>
struct Analyses {};

/// A function object from graph to graph. A lambda will do.
template <class P>
concept Pass = std::is_invocable_r_v<Graph, const P&, Graph>;

template <class... Stages>
class Pipeline;

namespace detail {

/// Concatenates two lists. It is used only inside `decltype`.
template <class... A, class... B>
Analyses<A..., B...> operator+(Analyses<A...>, Analyses<B...>);

template <class A>
concept Lasting = requires { requires A::lasting; };

template <class A, class... Valid>
constexpr bool is_listed(Analyses<Valid...> /*valid*/) {
  return (std::is_same_v<A, Valid> || ...);
}

template <class Stage, class Valid>
constexpr bool needs_are_met(Valid /*valid*/) {
  if constexpr (requires { typename Stage::needs; }) {
    return []<class... Needed>(Analyses<Needed...>) {
      return (is_listed<Needed>(Valid{}) && ...);
    }(typename Stage::needs{});
  } else {
    return true;
  }
}

/// Returns the analyses that are valid once `Stage` has run, given those that were before.
template <class Stage, class... Valid>
constexpr auto valid_after(Analyses<Valid...> /*valid*/) {
  constexpr bool keeps_all = requires { requires Stage::reads_only; };
  using Kept = decltype((Analyses<>{} + ... + std::conditional_t < keeps_all || Lasting<Valid>,
                         Analyses<Valid>, Analyses < >> {}));
  if constexpr (requires { typename Stage::provides; }) {
    return decltype(Kept{} + typename Stage::provides{}){};
  } else {
    return Kept{};
  }
}

template <class Valid, class Stage, class... Rest>
constexpr bool all_needs_are_met() {
  if constexpr (sizeof...(Rest) == 0) {
    return needs_are_met<Stage>(Valid{});
  } else {
    return needs_are_met<Stage>(Valid{}) &&
           all_needs_are_met<decltype(valid_after<Stage>(Valid{})), Rest...>();
  }
}

template <class... Stages>
constexpr auto check_pipeline() {
  static_assert(all_needs_are_met<Analyses<>, Stages...>(),
                "a pass in this pipeline needs an analysis that no earlier pass provides, or that "
                "a pass in between has outdated");
}

template <class T>
inline constexpr bool is_pipeline = false;
template <class... Stages>
inline constexpr bool is_pipeline<Pipeline<Stages...>> = true;

template <class Stage>
constexpr auto stages_of(const Stage& stage) {
  if constexpr (is_pipeline<Stage>) {
    return stage.stages();
  } else {
    return boost::hana::make_tuple(stage);
  }
}

}  // namespace detail

/// Passes joined by `|`. It is a pass itself, unless its last stage turns the graph into something
/// else, as `lower` does. Prerequisites are checked when it is so ended, or when it is called.
template <class... Stages>
class Pipeline {
  using Last = std::tuple_element_t<sizeof...(Stages) - 1, std::tuple<Stages...>>;

 public:
  constexpr explicit Pipeline(boost::hana::tuple<Stages...> stages) : stages_(std::move(stages)) {
    if constexpr (!Pass<Last>) detail::check_pipeline<Stages...>();
  }

  std::invoke_result_t<const Last&, Graph> operator()(Graph graph) const {
    detail::check_pipeline<Stages...>();
    return boost::hana::fold_left(stages_, std::move(graph), [](Graph so_far, const auto& stage) {
      return stage(std::move(so_far));
    });
  }

  /// Internal, as is the constructor.
  constexpr const auto& stages() const { return stages_; }

 private:
  boost::hana::tuple<Stages...> stages_;
};

template <Pass First, std::invocable<Graph> Next>
constexpr auto operator|(const First& first, const Next& next) {
  return Pipeline(boost::hana::concat(detail::stages_of(first), detail::stages_of(next)));
}

namespace passes {
// This lets argument-dependent lookup find it for the stock passes, from any namespace.
using tenon::operator|;
}  // namespace passes

}  // namespace tenon
