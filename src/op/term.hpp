#pragma once

#include <array>
#include <optional>
#include <variant>

#include <tenon/op/traced.hpp>

namespace tenon::detail {

/// A real-valued node of the expression that tracing a formula records.
struct Term {
  Primitive primitive = Primitive::literal;
  /// Unset where only literals and truth values went into it.
  std::optional<DType> dtype{};
  std::array<std::shared_ptr<const Term>, 3> arguments{};
  /// Of a literal.
  std::variant<std::int64_t, double> value{};
  /// Of a load: which input, and whether it reads a complex one's imaginary part.
  int input = 0;
  bool imaginary = false;

  /// The type it is computed in. Unset if any would do, as for literals and truth values.
  std::optional<DType> lane() const {
    if (!dtype || dtype == DType::boolean) return std::nullopt;
    return compute_type(*dtype);
  }
};

/// The lane in which two terms meet. DType lists the lanes in the order of C++'s promotions.
inline std::optional<DType> common_lane(const Term& a, const Term& b) {
  return std::max(a.lane(), b.lane());
}

}  // namespace tenon::detail
