#include "core/polynomial.hpp"

#include <algorithm>
#include <iterator>

#include <tenon/core/list.hpp>

namespace tenon::detail {
namespace {

void add_term(Polynomial& p, Monomial term) {
  const auto place = std::ranges::lower_bound(p, term.symbols, {}, &Monomial::symbols);
  if (place == p.end() || place->symbols != term.symbols) {
    if (term.coefficient != 0) p.insert(place, std::move(term));
    return;
  }
  place->coefficient = checked_add(place->coefficient, term.coefficient);
  if (place->coefficient == 0) p.erase(place);
}

std::optional<Monomial> divided(const Monomial& a, const Monomial& b) {
  if (b.coefficient < 0 || a.coefficient % b.coefficient != 0 ||
      !std::ranges::includes(a.symbols, b.symbols)) {
    return std::nullopt;
  }
  Monomial quotient{{}, a.coefficient / b.coefficient};
  std::ranges::set_difference(a.symbols, b.symbols, std::back_inserter(quotient.symbols));
  return quotient;
}

}  // namespace

Polynomial constant_polynomial(std::int64_t value) {
  return value == 0 ? Polynomial() : Polynomial{{{}, value}};
}

std::int64_t constant_term(const Polynomial& p) {
  return !p.empty() && p.front().symbols.empty() ? p.front().coefficient : 0;
}

bool is_constant(const Polynomial& p) { return p.empty() || p.back().symbols.empty(); }

Polynomial sum(Polynomial a, const Polynomial& b, std::int64_t factor) {
  for (const auto& [symbols, coefficient] : b) {
    add_term(a, {symbols, checked_multiply(coefficient, factor)});
  }
  return a;
}

Polynomial product(const Polynomial& a, const Polynomial& b) {
  Polynomial result;
  for (const Monomial& left : a) {
    for (const Monomial& right : b) {
      Monomial term{{}, checked_multiply(left.coefficient, right.coefficient)};
      std::ranges::merge(left.symbols, right.symbols, std::back_inserter(term.symbols));
      add_term(result, std::move(term));
    }
  }
  return result;
}

std::optional<Polynomial> exact_quotient(const Polynomial& a, const Polynomial& b) {
  if (b.empty()) return std::nullopt;
  Polynomial termwise;
  for (const Monomial& term : a) {
    const std::optional<Monomial> part = divided(term, b.back());
    if (!part) continue;
    if (product({*part}, b) == a) return Polynomial{*part};
    add_term(termwise, *part);
  }
  return product(termwise, b) == a ? std::optional(termwise) : std::nullopt;
}

}  // namespace tenon::detail
