#pragma once

/// The scalar instructions that formulas are made of, and their definitions in plain C++.

#include <cmath>
#include <cstdint>
#include <type_traits>

#include <tenon/core/dtype.hpp>

namespace tenon::detail {

/// The instructions, grouped by their number of arguments. Code relies on this order.
// clang-format off
enum class Primitive : std::uint8_t {
  load, literal,
  cast, neg, abs, floor, ceil, round, sqrt, exp, expm1, log, log1p, sin, cos, atan, tanh, erf,
  add, sub, mul, div, rem, pow, min, max, bit_and, bit_or, bit_xor, less, less_equal, equal,
  where
};
// clang-format on

constexpr int arity(Primitive p) {
  if (p < Primitive::cast) return 0;
  if (p < Primitive::add) return 1;
  return p < Primitive::where ? 2 : 3;
}

constexpr bool is_comparison(Primitive p) { return p >= Primitive::less && p <= Primitive::equal; }

template <class T>
TENON_FN T evaluate_real(Primitive p, T a, T b) {
  switch (p) {
    case Primitive::neg: return -a;
    case Primitive::abs: return std::abs(a);
    case Primitive::floor: return std::floor(a);
    case Primitive::ceil: return std::ceil(a);
    case Primitive::round: return std::nearbyint(a);
    case Primitive::sqrt: return std::sqrt(a);
    case Primitive::exp: return std::exp(a);
    case Primitive::expm1: return std::expm1(a);
    case Primitive::log: return std::log(a);
    case Primitive::log1p: return std::log1p(a);
    case Primitive::sin: return std::sin(a);
    case Primitive::cos: return std::cos(a);
    case Primitive::atan: return std::atan(a);
    case Primitive::tanh: return std::tanh(a);
    case Primitive::erf: return std::erf(a);
    case Primitive::add: return a + b;
    case Primitive::sub: return a - b;
    case Primitive::mul: return a * b;
    case Primitive::div: return a / b;
    case Primitive::rem: return std::fmod(a, b);
    case Primitive::pow: return std::pow(a, b);
    case Primitive::min: return a < b || std::isnan(a) ? a : b;
    case Primitive::max: return a > b || std::isnan(a) ? a : b;
    default: return a;
  }
}

template <class T>
TENON_FN T integer_power(T base, T exponent) {
  if constexpr (std::is_signed_v<T>) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
  }
  std::uint64_t result = 1;
  auto factor = static_cast<std::uint64_t>(base);
  for (auto rest = static_cast<std::uint64_t>(exponent); rest != 0; rest >>= 1U) {
    if ((rest & 1U) != 0) result *= factor;
    factor *= factor;
  }
  return static_cast<T>(result);
}

/// Evaluates a primitive on integers. Overflow wraps and division by zero gives zero, so no data
/// can make it trap.
template <class T>
TENON_FN T evaluate_integer(Primitive p, T a, T b) {
  const auto x = static_cast<std::uint64_t>(a);
  const auto y = static_cast<std::uint64_t>(b);
  switch (p) {
    case Primitive::neg: return static_cast<T>(0 - x);
    case Primitive::abs: return a > 0 || std::is_unsigned_v<T> ? a : static_cast<T>(0 - x);
    case Primitive::floor:
    case Primitive::ceil:
    case Primitive::round: return a;
    case Primitive::add: return static_cast<T>(x + y);
    case Primitive::sub: return static_cast<T>(x - y);
    case Primitive::mul: return static_cast<T>(x * y);
    case Primitive::div:
      if (std::is_signed_v<T> && b == static_cast<T>(-1)) return static_cast<T>(0 - x);
      return b == 0 ? T{0} : static_cast<T>(a / b);
    case Primitive::rem:
      return b == 0 || (std::is_signed_v<T> && b == static_cast<T>(-1)) ? T{0}
                                                                        : static_cast<T>(a % b);
    case Primitive::bit_and: return static_cast<T>(x & y);
    case Primitive::bit_or: return static_cast<T>(x | y);
    case Primitive::bit_xor: return static_cast<T>(x ^ y);
    case Primitive::pow: return integer_power(a, b);
    case Primitive::min: return a < b ? a : b;
    case Primitive::max: return a > b ? a : b;
    default: return convert<T>(evaluate_real(p, static_cast<double>(a), static_cast<double>(b)));
  }
}

/// Defines what each arithmetic primitive computes. A truth value is 0 or 1, and the bitwise
/// primitives take only integers.
template <class T>
TENON_FN T evaluate(Primitive p, T a, T b = {}, T c = {}) {
  switch (p) {
    case Primitive::less: return static_cast<T>(a < b);
    case Primitive::less_equal: return static_cast<T>(a <= b);
    case Primitive::equal: return static_cast<T>(a == b);
    case Primitive::where: return a != 0 ? b : c;
    default:
      if constexpr (std::is_floating_point_v<T>) {
        return evaluate_real(p, a, b);
      } else {
        return evaluate_integer(p, a, b);
      }
  }
}

}  // namespace tenon::detail
