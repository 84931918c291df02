#pragma once

/// The expression tree that tracing a formula records. `Traced` is the user's handle on one.

#include <array>
#include <optional>
#include <span>
#include <variant>

#include <tenon/op/traced.hpp>

namespace tenon::detail {

/// One node of the tree: a literal, a load from an input, or a primitive applied to other terms. A
/// term is never complex.
struct Term {
  Primitive primitive = Primitive::literal;
  /// This is unset if only literals and truth values went into the term.
  std::optional<DType> dtype{};
  std::array<std::shared_ptr<const Term>, 3> arguments{};
  /// The value of a literal.
  std::variant<std::int64_t, double> value{};
  /// The input that a load reads, and whether it reads the imaginary part of a complex one.
  int input = 0;
  bool imaginary = false;
  /// If set, an integer term is promoted to f64 when it meets a real literal or function, as in an
  /// indexed body. A formula's arguments are not promoted, since there `T(0.5)` must mean what it
  /// does for a plain integer.
  bool promotes = false;

  std::span<const std::shared_ptr<const Term>> operands() const {
    return std::span(arguments).first(arity(primitive));
  }
  bool is_literal(double number) const {
    return primitive == Primitive::literal &&
           std::visit([&](auto held) { return static_cast<double>(held) == number; }, value);
  }

  /// Returns the term's *lane*: the type that it is computed in, which is f32, f64, i64 or u64.
  /// There is none if any would do, as for literals and truth values.
  std::optional<DType> lane() const {
    if (!dtype || dtype == DType::boolean) return std::nullopt;
    return compute_type(*dtype);
  }
};

/// Returns the lane that an operation on two terms runs in. DType lists the lanes in the order of
/// C++'s promotions, so that is the greater.
inline std::optional<DType> common_lane(const Term& a, const Term& b) {
  return std::max(a.lane(), b.lane());
}

/// True if the term is a float, or has no type yet but is made of real literals.
bool is_real_valued(const Term& term);

/// Returns a load with `promotes` set.
Traced promoting(const Traced& load);

/// Applies the operation of `term`, which is neither a load nor a literal, to other arguments.
Traced replayed(const Term& term, std::span<const Traced> arguments);

}  // namespace tenon::detail
