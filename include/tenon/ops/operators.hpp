#pragma once

/// C++ operators on the values of a graph. They broadcast as in NumPy, and a plain number takes the
/// element type of the value beside it. In arithmetic on a half type it keeps the precision of f32,
/// as the results do.

#include <tenon/ops/arithmetic.hpp>
#include <tenon/ops/logic.hpp>

namespace tenon {
namespace detail {

template <class A, class B>
concept Operands = (GraphValue<A> && (GraphValue<B> || Number<B>)) || (Number<A> && GraphValue<B>);

/// Throws if `dtype` is an integer type that cannot hold the number.
Tensor exact_scalar(DType dtype, long double number);

/// A scalar of `peer`'s type. Unless `rounds`, a number that a half type lacks is held in f32.
AnyValue scalar_like(const AnyValue& peer, long double number, bool rounds);

/// `operand` as a value of `peer`'s graph.
template <class A, class Peer>
auto as_value(const A& operand, const Peer& peer, bool rounds = false) {
  if constexpr (GraphValue<A>) {
    return operand;
  } else if constexpr (constexpr auto known = argument<Peer>.dtype; known.has_value()) {
    return scalar_like(peer, operand, rounds).template as<element_t<*known>>();
  } else {
    return scalar_like(peer, operand, rounds);
  }
}

template <class D, class A, class B>
auto apply(const A& a, const B& b) {
  // `x >= 0.1` must hold where x is the nearest that its type has to 0.1.
  constexpr bool compares = D::sig.output(0).allowed.contains(DType::boolean);
  const auto left = as_value(a, b, compares);
  return left.graph().add(D{}, left, as_value(b, a, compares));
}

}  // namespace detail

template <detail::GraphValue A>
auto operator-(const A& a) {
  return a.graph().add(ops::Neg{}, a);
}

// clang-format off
template <class A, class B> requires detail::Operands<A, B>
auto operator+(const A& a, const B& b) { return detail::apply<ops::Add>(a, b); }
template <class A, class B> requires detail::Operands<A, B>
auto operator-(const A& a, const B& b) { return detail::apply<ops::Sub>(a, b); }
template <class A, class B> requires detail::Operands<A, B>
auto operator*(const A& a, const B& b) { return detail::apply<ops::Mul>(a, b); }
template <class A, class B> requires detail::Operands<A, B>
auto operator/(const A& a, const B& b) { return detail::apply<ops::Div>(a, b); }
template <class A, class B> requires detail::Operands<A, B>
auto operator<(const A& a, const B& b) { return detail::apply<ops::Less>(a, b); }
template <class A, class B> requires detail::Operands<A, B>
auto operator<=(const A& a, const B& b) { return detail::apply<ops::LessOrEqual>(a, b); }
template <class A, class B> requires detail::Operands<A, B>
auto operator>(const A& a, const B& b) { return detail::apply<ops::Greater>(a, b); }
template <class A, class B> requires detail::Operands<A, B>
auto operator>=(const A& a, const B& b) { return detail::apply<ops::GreaterOrEqual>(a, b); }
// clang-format on

}  // namespace tenon
