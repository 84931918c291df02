#pragma once

/// Polynomials with integer coefficients, in a canonical form, so that equality is a comparison.

#include <compare>
#include <cstdint>
#include <optional>
#include <vector>

namespace tenon::detail {

struct Monomial {
  /// The numbers of the symbols that are multiplied, in order. A power repeats one.
  std::vector<int> symbols;
  std::int64_t coefficient;

  friend auto operator<=>(const Monomial&, const Monomial&) = default;
};

/// Sorted by their symbols, so a constant term comes first. No coefficient is 0.
using Polynomial = std::vector<Monomial>;

Polynomial constant_polynomial(std::int64_t value);
std::int64_t constant_term(const Polynomial& p);
bool is_constant(const Polynomial& p);

/// `a + factor * b`
Polynomial sum(Polynomial a, const Polynomial& b, std::int64_t factor = 1);
Polynomial product(const Polynomial& a, const Polynomial& b);
/// `a / b`, if that leaves no remainder. It is only found if it or `b` has a single term.
std::optional<Polynomial> exact_quotient(const Polynomial& a, const Polynomial& b);

}  // namespace tenon::detail
