#include <algorithm>
#include <cmath>

#include "core/size_table.hpp"

namespace tenon {
namespace {

using detail::Polynomial;
using detail::polynomial_of;
using detail::SizeTable;
using Arguments = std::span<const std::int64_t>;

bool are_constant(const Size& a, const Size& b) { return a.is_constant() && b.is_constant(); }

/// One of the two is not a constant.
SizeTable& table_for(const Size& a, const Size& b) {
  return *(a.is_constant() ? b : a).expression()->table;
}

std::int64_t floor_quotient(std::int64_t a, std::int64_t b) {
  require(b != 0, "a size is divided by 0");
  if (b == -1) return detail::checked_multiply(a, -1);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

std::int64_t broadcast_of(Arguments x) {
  require(x[0] == x[1] || x[0] == 1 || x[1] == 1, "sizes ", x[0], " and ", x[1],
          " do not broadcast");
  return x[0] == 1 ? x[1] : x[0];
}

/// Rounded up, and at least 1.
std::int64_t root_of(Arguments x) {
  return std::max<std::int64_t>(std::llround(std::ceil(std::sqrt(static_cast<double>(x[0])))), 1);
}

constexpr detail::NamedSizeFunction named_size_functions[] = {
    {"broadcast", 2, broadcast_of},
    {"floor", 2, [](Arguments x) { return floor_quotient(x[0], x[1]); }},
    {"max", 2, [](Arguments x) { return std::max(x[0], x[1]); }},
    {"min", 2, [](Arguments x) { return std::min(x[0], x[1]); }},
    {"root", 1, root_of},
    {"value", 1, [](Arguments x) { return x[0]; }}};

std::optional<bool> decide(SizeTable::Relation relation, const Size& a, const Size& b) {
  // A constant such as the least integer must not overflow in the subtraction.
  const auto bounded = [](const Size& size) {
    constexpr std::int64_t most = std::int64_t{1} << 60;
    return polynomial_of(size.is_constant() ? std::clamp(size.value(), -most, most) : size);
  };
  return table_for(a, b).decide(relation, sum(bounded(a), bounded(b), -1));
}

bool answered(std::optional<bool> answer, const Size& a, const Size& b) {
  if (!answer) throw NotKnown(detail::concat("only a run can compare ", a, " with ", b));
  return *answer;
}

bool is_size(const Size& size) {
  if (size.is_constant()) return size.value() >= 0;
  return size.expression()->table->is_never_negative(polynomial_of(size));
}

}  // namespace

Size::Size(std::shared_ptr<const detail::Expression> expression) {
  std::optional<Polynomial> simpler = expression->table->rewritten(expression->terms);
  if (!simpler) {
    expression_ = std::move(expression);
  } else if (detail::is_constant(*simpler)) {
    constant_ = constant_term(*simpler);
  } else {
    expression_ = std::make_shared<const detail::Expression>(
        detail::Expression{expression->table, *std::move(simpler)});
  }
}

std::int64_t Size::value() const {
  if (!is_constant()) throw NotKnown("the size " + to_string(*this) + " is not a constant");
  return constant_;
}

Size operator+(const Size& a, const Size& b) {
  if (are_constant(a, b)) return detail::checked_add(a.constant_, b.constant_);
  return table_for(a, b).size_of(sum(polynomial_of(a), polynomial_of(b)));
}

Size operator-(const Size& a, const Size& b) { return a + b * -1; }

Size operator*(const Size& a, const Size& b) {
  if (are_constant(a, b)) return detail::checked_multiply(a.constant_, b.constant_);
  return table_for(a, b).size_of(product(polynomial_of(a), polynomial_of(b)));
}

Size operator/(const Size& a, const Size& b) {
  if (are_constant(a, b)) return floor_quotient(a.constant_, b.constant_);
  SizeTable& table = table_for(a, b);
  Polynomial rest = polynomial_of(a);
  if (auto exact = exact_quotient(rest, polynomial_of(b))) return table.size_of(*std::move(exact));

  // Whole multiples of a constant divisor come out, so (n + 3) / 2 and (n + 1) / 2 share a symbol.
  Polynomial whole;
  if (b.is_constant() && b.constant_ > 0) {
    for (const auto& [symbols, coefficient] : rest) {
      if (!symbols.empty() && coefficient % b.constant_ != 0) continue;
      whole = sum(std::move(whole), {{symbols, 1}}, floor_quotient(coefficient, b.constant_));
    }
    rest = sum(std::move(rest), whole, -b.constant_);
  }
  const Size dividend = table.size_of(std::move(rest));
  return table.size_of(std::move(whole)) +
         (are_constant(dividend, b)
              ? dividend / b
              : table.function("floor", {dividend, b}, is_size(dividend) && is_size(b)));
}

Size operator%(const Size& a, const Size& b) { return a - a / b * b; }

Size min(const Size& a, const Size& b) {
  if (const std::optional<bool> is_first = is_at_least(b, a)) return *is_first ? a : b;
  if (is_at_least(a, b).value_or(false)) return b;
  return table_for(a, b).function("min", {a, b}, is_size(a) && is_size(b));
}

Size max(const Size& a, const Size& b) {
  if (const std::optional<bool> is_first = is_at_least(a, b)) return *is_first ? a : b;
  if (is_at_least(b, a).value_or(false)) return b;
  return table_for(a, b).function("max", {a, b}, is_size(a) || is_size(b));
}

std::optional<bool> is_equal(const Size& a, const Size& b) {
  return are_constant(a, b) ? a.value() == b.value() : decide(SizeTable::Relation::zero, a, b);
}

std::optional<bool> is_at_least(const Size& a, const Size& b) {
  if (are_constant(a, b)) return a.value() >= b.value();
  return decide(SizeTable::Relation::not_negative, a, b);
}

bool operator==(const Size& a, const Size& b) { return answered(is_equal(a, b), a, b); }
bool operator>=(const Size& a, const Size& b) { return answered(is_at_least(a, b), a, b); }

bool same_size(const Size& a, const Size& b) {
  return are_constant(a, b) ? a.value() == b.value() : polynomial_of(a) == polynomial_of(b);
}

std::string to_string(const Size& size) {
  if (size.is_constant()) return std::to_string(size.value());
  return size.expression()->table->text_of(polynomial_of(size));
}

namespace detail {

const NamedSizeFunction* named_size_function(std::string_view name) {
  const auto* found = std::ranges::find(named_size_functions, name, &NamedSizeFunction::name);
  return found != std::end(named_size_functions) ? found : nullptr;
}

SizeTable* table_of(std::span<const Size> sizes) {
  const auto open = std::ranges::find_if_not(sizes, &Size::is_constant);
  return open != sizes.end() ? open->expression()->table.get() : nullptr;
}

Polynomial polynomial_of(const Size& size) {
  if (size.is_constant()) return constant_polynomial(size.value());
  const auto& [table, terms] = *size.expression();
  return table->rewritten(terms).value_or(terms);
}

Size broadcast_size(const Size& a, const Size& b) {
  if (is_equal(a, b).value_or(false)) return a;
  SizeTable& table = table_for(a, b);
  if (table.is_result_of("broadcast", polynomial_of(a), polynomial_of(b))) return a;
  if (table.is_result_of("broadcast", polynomial_of(b), polynomial_of(a))) return b;
  return table.function("broadcast", {a, b}, true);
}

}  // namespace detail
}  // namespace tenon
