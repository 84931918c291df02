#pragma once

/// The loops of an indexed body: reductions, scans and small arrays.
///
///     math::sum(x.extent(1), [&](auto j) { return a(i, j) * x(j); })
///     math::scan(t, 0, [&](auto h) { return decay(t) * h + x(t); })
///
/// Each lambda is traced with symbolic arguments, and not called for each position. It may return a
/// scalar, an array, or a tuple of those.

#include <functional>
#include <tuple>

#include <tenon/op/math.hpp>

namespace tenon {

namespace math {

/// The positions from `begin` up to but not including `end`. A count alone starts from 0. Either
/// bound may depend on other positions and on data.
struct Range {
  template <std::convertible_to<Scalar> Count>
  Range(const Count& count) : end(count) {}
  Range(Scalar first, Scalar limit) : begin(std::move(first)), end(std::move(limit)) {}

  Scalar begin;
  Scalar end;
};

}  // namespace math

namespace detail {

/// What a lambda returned, as a flat list. Its scalars are arrays with no axes.
using Arrays = std::vector<TracedArray>;

/// Converts between what a lambda returns and `Arrays`. `Type` is `T` with `Traced` for its
/// numbers.
template <class T>
struct Structure {
  static constexpr bool is_valid = std::convertible_to<T, TracedArray>;
  static constexpr int size = 1;
  using Type = std::conditional_t<std::is_same_v<T, TracedArray>, TracedArray, Traced>;

  static void flatten([[maybe_unused]] const T& value, [[maybe_unused]] Arrays& to) {
    static_assert(is_valid, "this must give a number, an array, or a std::tuple of those");
    if constexpr (is_valid) to.emplace_back(value);
  }
  static Type rebuild(const TracedArray*& next) {
    if constexpr (std::is_same_v<T, TracedArray>) {
      return *next++;
    } else {
      return next++->element();
    }
  }
};

template <class... Ts>
struct Structure<std::tuple<Ts...>> {
  static constexpr int size = (0 + ... + Structure<Ts>::size);
  using Type = std::tuple<typename Structure<Ts>::Type...>;

  static void flatten(const std::tuple<Ts...>& values, Arrays& to) {
    std::apply([&](const auto&... each) { (Structure<Ts>::flatten(each, to), ...); }, values);
  }
  static Type rebuild(const TracedArray*& next) { return Type{Structure<Ts>::rebuild(next)...}; }
};

template <class T>
Arrays flattened(const T& value) {
  Arrays arrays;
  Structure<T>::flatten(value, arrays);
  return arrays;
}

template <class T>
typename Structure<T>::Type rebuilt(const Arrays& arrays) {
  const TracedArray* next = arrays.data();
  return Structure<T>::rebuild(next);
}

/// A new loop. Its `index` counts from 0, and `position` from the start of its range.
struct TracedLoop {
  explicit TracedLoop(const math::Range& range);

  Traced index;
  Traced position;
};

/// While one exists, a lambda that must only give a value is being traced.
struct InsideExpression {
  InsideExpression();
  InsideExpression(const InsideExpression&) = delete;
  InsideExpression& operator=(const InsideExpression&) = delete;
  ~InsideExpression();
};

enum class Aggregate : std::uint8_t { sum, minimum, maximum, argmin, argmax, log_sum_exp };
Arrays trace_reduction(Aggregate kind, const TracedLoop& loop, const Arrays& terms);

/// Gives the carry after a step from the one before.
using ScanStep = std::function<Arrays(const Arrays&)>;
/// Returns the carry after step `index`.
Arrays trace_scan(const Traced& index, bool backwards, const Arrays& initial, const ScanStep& step);
/// Returns the carry after the last step.
Arrays trace_fold(const TracedLoop& loop, const Arrays& initial, const ScanStep& step);
void trace_for_each(const TracedLoop& loop, const std::function<void()>& body);

template <class F>
auto reduction(Aggregate kind, const math::Range& range, const F& f) {
  constexpr bool takes_position = std::is_invocable_v<const F&, Traced>;
  static_assert(takes_position, "a reduction takes a range and a lambda of one `auto` position");
  if constexpr (takes_position) {
    const TracedLoop loop(range);
    const InsideExpression inside;
    const auto terms = f(loop.position);
    return rebuilt<std::remove_const_t<decltype(terms)>>(
        trace_reduction(kind, loop, flattened(terms)));
  } else {
    return Traced();
  }
}

/// Over the elements of a vector.
Traced reduction(Aggregate kind, const TracedArray& terms);

template <class Carry, class F>
ScanStep scan_step(const F& f) {
  return [&f](const Arrays& carry) {
    const auto next = f(rebuilt<Carry>(carry));
    using Next = typename Structure<std::remove_const_t<decltype(next)>>::Type;
    static_assert(std::is_same_v<Next, typename Structure<Carry>::Type>,
                  "a step must give a carry like the initial one: math::zeros(n) starts an array");
    return flattened(next);
  };
}

}  // namespace detail

namespace math {

/// The vector `f(i)`, or the matrix `f(i, j)`.
template <class F>
Array array(const Scalar& size, const F& f) {
  const Scalar i = detail::TracedLoop(size).index;
  const detail::InsideExpression inside;
  return {{i}, f(i)};
}
template <class F>
Array array(const Scalar& rows, const Scalar& columns, const F& f) {
  const Scalar i = detail::TracedLoop(rows).index;
  const Scalar j = detail::TracedLoop(columns).index;
  const detail::InsideExpression inside;
  return {{i, j}, f(i, j)};
}
template <std::convertible_to<Scalar>... Sizes>
Array zeros(const Sizes&... sizes) {
  return {{detail::TracedLoop(sizes).index...}, 0};
}

/// The vector of these elements.
template <std::convertible_to<Scalar>... Elements>
Array vector(const Elements&... elements) {
  return array(sizeof...(Elements), [&](const Scalar& i) {
    Scalar chosen;
    int position = 0;
    ((chosen = position == 0 ? Scalar(elements) : where(i == position, elements, chosen),
      ++position),
     ...);
    return chosen;
  });
}
/// The matrix `a(i) * b(j)`.
Array outer(const Array& a, const Array& b);
/// The product of two matrices, or of a matrix and a vector on either side.
Array matmul(const Array& a, const Array& b);

// An empty range gives 0, infinity or minus infinity. `min_over` and `max_over` pass NaN on.
// clang-format off
template <class F> auto sum(const Range& range, const F& f) { return detail::reduction(detail::Aggregate::sum, range, f); }
template <class F> auto min_over(const Range& range, const F& f) { return detail::reduction(detail::Aggregate::minimum, range, f); }
template <class F> auto max_over(const Range& range, const F& f) { return detail::reduction(detail::Aggregate::maximum, range, f); }
/// log(sum(exp(f))), which does not overflow.
template <class F> auto log_sum_exp(const Range& range, const F& f) { return detail::reduction(detail::Aggregate::log_sum_exp, range, f); }

// The position of the first NaN, or else of the first extreme. An empty range is an error.
template <class F> auto argmin(const Range& range, const F& f) { return detail::reduction(detail::Aggregate::argmin, range, f); }
template <class F> auto argmax(const Range& range, const F& f) { return detail::reduction(detail::Aggregate::argmax, range, f); }

// The same over the elements of a vector.
inline Scalar min_over(const Array& terms) { return detail::reduction(detail::Aggregate::minimum, terms); }
inline Scalar max_over(const Array& terms) { return detail::reduction(detail::Aggregate::maximum, terms); }
inline Scalar log_sum_exp(const Array& terms) { return detail::reduction(detail::Aggregate::log_sum_exp, terms); }
inline Scalar argmin(const Array& terms) { return detail::reduction(detail::Aggregate::argmin, terms); }
inline Scalar argmax(const Array& terms) { return detail::reduction(detail::Aggregate::argmax, terms); }
// clang-format on

/// The sum of all elements, of a vector or a matrix.
Scalar sum(const Array& terms);
inline Scalar dot(const Array& a, const Array& b) { return sum(a * b); }

/// `total = step(total, j)` for each position in turn, from `initial`. Returns the last total.
template <class Total, class Step>
auto fold(const Range& range, const Total& initial, const Step& step) {
  const detail::TracedLoop loop(range);
  const auto here = [&](const auto& total) { return step(total, loop.position); };
  return detail::rebuilt<Total>(
      detail::trace_fold(loop, detail::flattened(initial), detail::scan_step<Total>(here)));
}

template <class F>
Scalar product(const Range& range, const F& f) {
  return fold(range, 1, [&](const Scalar& total, const Scalar& j) { return total * f(j); });
}

/// h[t], where h[t] = step(h[t - 1]) and h[-1] = `initial`. `t` is an axis of the output, or the
/// position of a reduction from 0, and `step` may use it.
template <class Carry, class Step>
auto scan(const Scalar& t, const Carry& initial, const Step& step) {
  return detail::rebuilt<Carry>(
      detail::trace_scan(t, false, detail::flattened(initial), detail::scan_step<Carry>(step)));
}
/// The same from the other end: h[t] = step(h[t + 1]).
template <class Carry, class Step>
auto scan_backwards(const Scalar& t, const Carry& initial, const Step& step) {
  return detail::rebuilt<Carry>(
      detail::trace_scan(t, true, detail::flattened(initial), detail::scan_step<Carry>(step)));
}

/// The loop of a `scatter` body: all that `body(position)` adds to the outputs, at each position.
template <class Body>
void for_each(const Range& range, const Body& body) {
  const detail::TracedLoop loop(range);
  detail::trace_for_each(loop, [&] { body(loop.position); });
}

}  // namespace math
}  // namespace tenon
