#pragma once

/// Functions on the values of a graph, which add nodes to it:
///
///     Value<float> bump = math::max(0, 1 - math::abs(x));
///     Value<float> swish = formula([](auto x) { return x / (1 + math::exp(-x)); }, x);
///     Value<double> rows = reshape(cast<double>(x), {-1, 3});
///
/// Operands broadcast as in NumPy. A result is a `Value<T>` if the compiler can tell its type.

#include <array>
#include <span>

#include <tenon/graph/typing.hpp>
#include <tenon/op/math.hpp>

namespace tenon {
namespace detail {

template <class T>
concept GraphValue = std::derived_from<T, AnyValue>;

template <class T>
concept ValueOrNumber = GraphValue<T> || std::is_arithmetic_v<T>;

/// The arguments of a function of `math` that adds a node.
template <class... Args>
concept GraphOperands = (ValueOrNumber<Args> && ...) && (GraphValue<Args> || ...);

/// Operands of one C++ type need no overload here, since `primitive` passes them on.
template <class First, class... Rest>
concept MixedOperands = GraphOperands<First, Rest...> && !(std::is_same_v<First, Rest> && ...);

/// Returns the dtype of the first of these that is a `Value<T>`.
template <class... Args>
constexpr std::optional<DType> stated_dtype() {
  std::optional<DType> found;
  ((found = found ? found : argument<Args>.dtype), ...);
  return found;
}

template <class... Args>
constexpr bool dtypes_agree() {
  return ((!argument<Args>.dtype || argument<Args>.dtype == stated_dtype<Args...>()) && ...);
}

/// Returns `value` as the `Value<T>` that one of `Args` is, and otherwise as it is.
template <class... Args>
auto typed_like(const AnyValue& value) {
  explain<dtypes_agree<Args...>() ? Mistake::none : Mistake::types_differ>();
  constexpr std::optional<DType> dtype = stated_dtype<Args...>();
  if constexpr (dtype.has_value()) {
    return value.as<element_t<*dtype>>();
  } else {
    return value;
  }
}

/// An argument of a function of `math`: a value, or else a number.
struct MathOperand {
  MathOperand(AnyValue given) : value(std::move(given)) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  MathOperand(T given) : number(given), literal(given) {}

  AnyValue value;
  std::optional<long double> number;
  Traced literal;
};

// `ops` defines these, since they add its operators.

/// `result` reads `values` as its traced inputs. Those that it does not read are not connected.
AnyValue add_formula(Graph& graph, DType dtype, const Traced& result,
                     std::span<const AnyValue> values);
AnyValue add_primitive(Primitive p, const MathOperand& a, const MathOperand& b);
/// The result is of `of_numbers` if neither `a` nor `b` is a value.
AnyValue add_where(const AnyValue& condition, const MathOperand& a, const MathOperand& b,
                   DType of_numbers);
AnyValue add_complex(const MathOperand& re, const MathOperand& im);

/// Returns `body(z)`, as the type of the parts of z.
template <class Z, class Body>
auto real_valued(const Z& z, const Body& body) {
  const std::array<AnyValue, 1> values{z};
  const AnyValue result =
      add_formula(z.graph(), real_type(z.dtype()), body(Traced::input(0, z.dtype())), values);
  constexpr std::optional<DType> dtype = argument<Z>.dtype;
  if constexpr (dtype.has_value()) {
    return result.as<element_t<real_type(*dtype)>>();
  } else {
    return result;
  }
}

/// `primitive` finds this by its first argument, so every function of `math` takes values.
template <GraphValue A, class B>
auto primitive_on_values(Primitive p, const A& a, const B& b) {
  return typed_like<A, B>(add_primitive(p, a, b));
}

}  // namespace detail

/// Adds one node that computes `body(values...)` at every position. The lambda is a formula, as in
/// an operator. The result has the element type `Result`, or else that of the first value.
template <class Result = void, class Body, class First, class... Rest>
auto formula(const Body& body, const First& first, const Rest&... rest) {
  using detail::Traced;
  constexpr bool are_values = (detail::GraphValue<First> && ... && detail::GraphValue<Rest>);
  constexpr bool is_traceable =
      std::is_invocable_r_v<Traced, const Body&, Traced, std::conditional_t<true, Traced, Rest>...>;
  static_assert(are_values, "formula() takes values of a graph: let the lambda capture numbers");
  static_assert(!are_values || is_traceable,
                "the lambda of formula() takes one auto argument for each value, and returns one "
                "number");
  static_assert(!std::is_void_v<Result> || detail::dtypes_agree<First, Rest...>(),
                "the values differ in type, so choose the result's, as in formula<float>(...)");
  if constexpr (are_values && is_traceable) {
    const std::array<AnyValue, 1 + sizeof...(Rest)> values{first, rest...};
    const Traced result = [&]<std::size_t... I>(std::index_sequence<I...>) -> Traced {
      return body(Traced::input(I, values[I].dtype())...);
    }(std::make_index_sequence<1 + sizeof...(Rest)>{});
    if constexpr (std::is_void_v<Result>) {
      return detail::typed_like<First>(
          detail::add_formula(first.graph(), first.dtype(), result, values));
    } else {
      return detail::add_formula(first.graph(), dtype_of<Result>, result, values)
          .template as<Result>();
    }
  } else {
    return detail::InvalidValue{};
  }
}

/// Converts each element, or returns x itself if it has that type. As in arithmetic, f32 that
/// becomes a half type is rounded only where that can be seen. `ops::Cast` always rounds.
AnyValue cast(const AnyValue& x, DType dtype);
template <Element T>
Value<T> cast(const AnyValue& x) {
  return cast(x, dtype_of<T>).template as<T>();
}

/// Returns the same elements under another shape. One size may be -1, for what is left.
AnyValue reshape(const AnyValue& x, std::initializer_list<std::int64_t> sizes);
/// The same for sizes that may be open, as in a composition. Throws NotKnown if x's are unknown.
AnyValue reshape(const AnyValue& x, const Shape& shape);
template <Element T>
Value<T> reshape(const Value<T>& x, std::initializer_list<std::int64_t> sizes) {
  return reshape(AnyValue(x), sizes).template as<T>();
}
template <Element T>
Value<T> reshape(const Value<T>& x, const Shape& shape) {
  return reshape(AnyValue(x), shape).template as<T>();
}

// These functions mix values with numbers, or change the type, so they have overloads of their own.
namespace math {

// clang-format off
template <class A, class B> requires detail::GraphOperands<A, B>
auto pow(A a, B b) { return detail::typed_like<A, B>(add_primitive(detail::Primitive::pow, a, b)); }
template <class A, class B> requires detail::MixedOperands<A, B>
auto fmod(A a, B b) { return detail::typed_like<A, B>(add_primitive(detail::Primitive::rem, a, b)); }
template <class A, class B> requires detail::MixedOperands<A, B>
auto min(A a, B b) { return detail::typed_like<A, B>(add_primitive(detail::Primitive::min, a, b)); }
template <class A, class B> requires detail::MixedOperands<A, B>
auto max(A a, B b) { return detail::typed_like<A, B>(add_primitive(detail::Primitive::max, a, b)); }
template <class X, class Low, class High> requires detail::MixedOperands<X, Low, High>
auto clamp(X x, Low low, High high) { return math::min(math::max(x, low), high); }

template <detail::GraphValue Z>
auto abs(Z z) { return detail::real_valued(z, [](auto each) { return math::abs(each); }); }
template <detail::GraphValue Z>
auto real(Z z) { return detail::real_valued(z, [](auto each) { return math::real(each); }); }
template <detail::GraphValue Z>
Z conj(Z z) { return formula([](auto each) { return each.is_complex() ? math::conj(each) : each; }, z); }
// clang-format on

template <detail::GraphValue Z>
auto imag(Z z) {
  // Zeros have the shape of a real z only if their formula reads it.
  return detail::real_valued(
      z, [](auto each) { return each.is_complex() ? each.imag() : math::where(each < 0, 0, 0); });
}

/// Between two numbers, the result has their common type in C++.
template <class Condition, class A, class B>
  requires detail::GraphValue<Condition> && detail::GraphOperands<Condition, A, B>
auto where(Condition condition, A a, B b) {
  static_assert(detail::argument<Condition>.dtype.value_or(DType::boolean) == DType::boolean,
                "the condition of math::where must be a value of bool, such as x > 0");
  if constexpr (detail::GraphOperands<A, B>) {
    return detail::typed_like<A, B>(detail::add_where(condition, a, b, {}));
  } else {
    using T = std::common_type_t<A, B>;
    return detail::add_where(condition, a, b, dtype_of<T>).template as<T>();
  }
}

template <class Re, class Im>
  requires detail::GraphOperands<Re, Im>
auto complex(Re re, Im im) {
  using Part = decltype(detail::typed_like<Re, Im>({}));
  const AnyValue z = detail::add_complex(re, im);
  if constexpr (std::is_same_v<Part, AnyValue>) {
    return z;
  } else {
    return z.as<std::conditional_t<std::is_same_v<Part, Value<double>>, c128, c64>>();
  }
}

}  // namespace math
}  // namespace tenon
