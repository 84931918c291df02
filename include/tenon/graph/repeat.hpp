#pragma once

/// A loop that is written as a lambda, and stays one node however many steps it takes:
///
///     auto [old, u, seismogram] = repeat(2000, std::tuple{u0, u0}, [&](auto old, auto u, auto t) {
///       const auto next = g.add(Leapfrog{}, old, u, c) + wavelet[t] * source;
///       return std::tuple{u, next, next[receiver_rows]};
///     });
///
/// The lambda is called once. It takes the state, and then perhaps the step's number. It returns
/// the next state, and then any values to be stacked. It may use any value of the graph.

#include <tenon/graph/graph.hpp>

namespace tenon {

/// How often a loop runs: a number, a size that may be open, or a value with one integer.
struct StepCount {
  template <std::integral Integer>
  StepCount(Integer count) : size(count) {}
  StepCount(Size count) : size(std::move(count)) {}
  StepCount(AnyValue count) : value(std::move(count)) {}
  template <Element T>
  StepCount(const Value<T>& count) : value(count) {}

  Size size;
  AnyValue value;
};

/// Returns the size of x's first axis, which may be open.
Value<std::int64_t> length(const AnyValue& x);

using StepFunction = std::function<std::vector<AnyValue>(const std::vector<AnyValue>& state,
                                                         const Value<std::int64_t>& step)>;

/// The form of `repeat` for a state whose number of values is not known to the compiler.
std::vector<AnyValue> repeat(const StepCount& count, const std::vector<AnyValue>& state,
                             const StepFunction& step);

namespace detail {

template <class T>
inline constexpr bool is_value_tuple = false;
template <GraphValue... Values>
inline constexpr bool is_value_tuple<std::tuple<Values...>> = true;

/// What a lambda of `repeat` or `vmap` may return.
template <class T>
concept ValueOrTuple = GraphValue<T> || is_value_tuple<T>;

template <class... Values>
auto as_tuple(const std::tuple<Values...>& values) {
  return values;
}
template <GraphValue V>
auto as_tuple(const V& value) {
  return std::tuple<V>(value);
}

template <ValueOrTuple T>
std::vector<AnyValue> as_vector(const T& values) {
  return std::apply([](const auto&... each) { return std::vector<AnyValue>{each...}; },
                    as_tuple(values));
}

/// The inverse of `as_vector`.
template <ValueOrTuple T>
auto from_vector(const std::vector<AnyValue>& values) {
  if constexpr (GraphValue<T>) {
    return typed_like<T>(values[0]);
  } else {
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return std::tuple{typed_like<std::tuple_element_t<I, T>>(values[I])...};
    }(std::make_index_sequence<std::tuple_size_v<T>>{});
  }
}

template <class Step, class... State>
auto call_step(const Step& step, const std::tuple<State...>& state,
               const Value<std::int64_t>& number) {
  if constexpr (std::is_invocable_v<const Step&, const State&...>) {
    return std::apply(step, state);
  } else if constexpr (std::is_invocable_v<const Step&, const State&..., decltype(number)>) {
    return std::apply(step, std::tuple_cat(state, std::tuple(number)));
  }
}

}  // namespace detail

/// Runs `step` `count` times on a state, which is a value or a tuple of them. Returns what `step`
/// does: the last state, and then the stacks, whose new first axis has an entry for each step.
template <detail::ValueOrTuple State, class Step>
auto repeat(const StepCount& count, const State& state, const Step& step) {
  using Tuple = decltype(detail::as_tuple(state));
  using Result = decltype(detail::call_step(step, Tuple(), {}));
  constexpr bool is_suitable = detail::ValueOrTuple<Result>;
  static_assert(is_suitable,
                "the lambda of repeat() takes each value of the state and then perhaps the step's "
                "number, and returns a value or a std::tuple of values");
  if constexpr (is_suitable) {
    static_assert(
        std::tuple_size_v<decltype(detail::as_tuple(Result()))> >= std::tuple_size_v<Tuple>,
        "the lambda of repeat() must return each value of the next state");
    const auto erased = [&](const std::vector<AnyValue>& now, const Value<std::int64_t>& number) {
      return detail::as_vector(detail::call_step(step, detail::from_vector<Tuple>(now), number));
    };
    return detail::from_vector<Result>(repeat(count, detail::as_vector(state), erased));
  } else {
    return state;
  }
}

}  // namespace tenon
