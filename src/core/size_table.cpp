#include "core/size_table.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "core/printable.hpp"

namespace tenon::detail {
namespace {

/// No size comes near this, so a constant term beyond it decides a comparison. Exporters write such
/// constants for "to the end".
constexpr std::int64_t beyond_any_size = std::int64_t{1} << 59;
/// A larger polynomial is hidden behind a symbol, which bounds the cost of arithmetic.
constexpr std::size_t most_terms = 16;
constexpr std::size_t most_factors = max_rank;

/// Exporters give dimensions names such as "past + 1", which must not read as arithmetic.
std::string symbol_name(std::string_view name) {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  const bool is_word = std::ranges::all_of(name, is_plain) && !name.empty() && name[0] > '9';
  return is_word ? std::string(name) : concat("{", printable(name), "}");
}

}  // namespace

Size SizeTable::add(Symbol symbol, std::optional<std::int64_t> example) {
  const int number = static_cast<int>(symbols_.size());
  if (symbol.name.empty()) symbol.name = concat("s", number);
  while (std::ranges::count(symbols_, symbol.name, &Symbol::name) > 0) symbol.name += "'";
  symbol.has_example = example.has_value();
  symbols_.push_back(std::move(symbol));
  examples_.push_back(example.value_or(0));
  return size_of({{{number}, 1}});
}

Size SizeTable::input_size(std::string_view name, std::int64_t example) {
  return add({symbol_name(name), true}, example);
}

Size SizeTable::read_size() { return add({{}, true}, std::nullopt); }

Size SizeTable::function(const std::string& name, const std::vector<Size>& arguments,
                         SizeFunction compute, bool is_size) {
  Symbol symbol{{}, is_size, name, {}, std::move(compute)};
  for (const Size& argument : arguments) symbol.arguments.push_back(polynomial_of(argument));
  for (int i = 0; i < std::ssize(symbols_); ++i) {
    if (symbols_[i].function == name && symbols_[i].arguments == symbol.arguments) {
      return size_of({{{i}, 1}});
    }
  }
  const auto has_example = [&](const Polynomial& p) { return example(p).has_value(); };
  if (!std::ranges::all_of(symbol.arguments, has_example)) return add(std::move(symbol), {});
  try {
    const std::int64_t value = this->compute(symbol, examples_);
    return add(std::move(symbol), value);
  } catch (const Error&) {
    pin(arguments);
    throw;
  }
}

void SizeTable::pin(const std::vector<Size>& sizes) {
  for (const Size& size : sizes) {
    if (const std::optional<std::int64_t> value = example_of(size)) is_equal(size, *value);
  }
}

bool SizeTable::is_result_of(std::string_view function, const Polynomial& result,
                             const Polynomial& argument) const {
  if (result.size() != 1 || result[0].symbols.size() != 1 || result[0].coefficient != 1)
    return false;
  const Symbol& symbol = symbols_[result[0].symbols[0]];
  return symbol.function == function && std::ranges::any_of(symbol.arguments, [&](const auto& own) {
           return own == argument || is_result_of(function, own, argument);
         });
}

Size SizeTable::size_of(Polynomial p) {
  if (is_constant(p)) return constant_term(p);
  const auto has_many_factors = [](const Monomial& m) { return m.symbols.size() > most_factors; };
  if (p.size() > most_terms || std::ranges::any_of(p, has_many_factors)) {
    return add({{}, is_never_negative(p), "value", {p}, named_size_function("value")->compute},
               example(p));
  }
  return Size(std::make_shared<const Expression>(Expression{shared_from_this(), std::move(p)}));
}

std::optional<Polynomial> SizeTable::rewritten(const Polynomial& p) const {
  const auto is_replaced = [&](int i) { return symbols_[i].replacement.has_value(); };
  const auto changes = [&](const Monomial& m) {
    return std::ranges::any_of(m.symbols, is_replaced);
  };
  if (std::ranges::none_of(p, changes)) return std::nullopt;
  Polynomial result;
  for (const Monomial& term : p) {
    Polynomial factors = constant_polynomial(term.coefficient);
    for (const int i : term.symbols) {
      factors = product(factors, symbols_[i].replacement.value_or(Polynomial{{{i}, 1}}));
    }
    result = sum(std::move(result), factors);
  }
  return rewritten(result).value_or(result);
}

bool SizeTable::is_never_negative(const Polynomial& p) const {
  return std::ranges::all_of(p, [&](const Monomial& term) {
    return term.coefficient > 0 &&
           std::ranges::all_of(term.symbols, [&](int i) { return symbols_[i].is_size; });
  });
}

std::optional<bool> SizeTable::decide(Relation relation, const Polynomial& p) {
  const Polynomial one = constant_polynomial(1);
  const std::int64_t constant = constant_term(p);
  if (constant >= beyond_any_size || is_never_negative(sum(p, one, -1))) {
    return relation == Relation::not_negative;
  }
  if (constant <= -beyond_any_size || is_never_negative(sum(sum({}, p, -1), one, -1))) return false;
  if (p.empty() || (relation == Relation::not_negative && is_never_negative(p))) return true;
  if (!example(p)) return std::nullopt;

  const bool holds = test(p, relation, examples_);
  guards_.insert({p, relation, holds});
  if (relation == Relation::zero && holds) eliminate_a_symbol(p);
  return holds;
}

/// Solves for the newest symbol that occurs once, alone, and with a coefficient that divides all.
void SizeTable::eliminate_a_symbol(const Polynomial& zero) {
  std::int64_t divisor = 0;
  for (const Monomial& term : zero) divisor = std::gcd(divisor, term.coefficient);
  for (const Monomial& term : std::views::reverse(zero)) {
    if (term.symbols.size() != 1 || std::abs(term.coefficient) != divisor) continue;
    Symbol& symbol = symbols_[term.symbols[0]];
    const auto has_it = [&](const Monomial& m) {
      return std::ranges::count(m.symbols, term.symbols[0]) > 0;
    };
    if (symbol.replacement || std::ranges::count_if(zero, has_it) > 1) continue;
    Polynomial rest = sum(zero, {term}, -1);
    for (Monomial& other : rest) other.coefficient /= -term.coefficient;
    symbol.replacement = std::move(rest);
    return;
  }
}

std::optional<std::int64_t> SizeTable::example(const Polynomial& p) const {
  for (const Monomial& term : p) {
    if (!std::ranges::all_of(term.symbols, [&](int i) { return symbols_[i].has_example; })) {
      return std::nullopt;
    }
  }
  return evaluate(p, examples_);
}

std::int64_t SizeTable::compute(const Symbol& symbol, const SizeValues& values) const {
  RecycledVector<std::int64_t> arguments(symbol.arguments.size());
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    arguments[i] = evaluate(symbol.arguments[i], values);
  }
  return symbol.compute(arguments);
}

std::int64_t SizeTable::evaluate(const Polynomial& p, const SizeValues& values) const {
  std::int64_t total = 0;
  for (const Monomial& term : p) {
    std::int64_t value = term.coefficient;
    for (const int i : term.symbols) {
      // A function of sizes that are read may change from one iteration of a loop to the next.
      const Symbol& symbol = symbols_[i];
      const bool varies = symbol.compute && !symbol.has_example;
      value = checked_multiply(value, varies ? compute(symbol, values) : values[i]);
    }
    total = checked_add(total, value);
  }
  return total;
}

bool SizeTable::test(const Polynomial& p, Relation relation, const SizeValues& values) const {
  const std::int64_t value = evaluate(p, values);
  return relation == Relation::zero ? value == 0 : value >= 0;
}

bool SizeTable::admits(const std::function<std::int64_t(int)>& input_size, SizeValues& values) const
    try {
  values.resize(symbols_.size());
  int given = 0;
  for (std::size_t i = 0; i < symbols_.size(); ++i) {
    const Symbol& symbol = symbols_[i];
    if (symbol.has_example)
      values[i] = symbol.compute ? compute(symbol, values) : input_size(given++);
  }
  return std::ranges::all_of(guards_, [&](const Guard& guard) {
    return test(guard.p, guard.relation, values) == guard.holds;
  });
} catch (const Error&) {
  // Making a plan for these sizes will meet the same error, at a node that it can name.
  return false;
}

std::string SizeTable::text_of(const Polynomial& p) const {
  std::string text;
  for (const auto& [symbols, coefficient] : std::views::reverse(p)) {
    if (coefficient > 0 && !text.empty()) text += "+";
    if (symbols.empty() || (coefficient != 1 && coefficient != -1)) {
      text += concat(coefficient, symbols.empty() ? "" : "*");
    } else if (coefficient < 0) {
      text += "-";
    }
    text += join(symbols, "*", [&](int i) { return symbols_[i].name; });
  }
  return text.empty() ? "0" : text;
}

std::vector<std::string> SizeTable::describe() const {
  std::vector<std::string> lines;
  for (const Symbol& symbol : symbols_) {
    if (!symbol.compute) continue;
    const auto text = [&](const Polynomial& p) { return text_of(p); };
    lines.push_back(
        concat(symbol.name, " = ", symbol.function, "(", join(symbol.arguments, ", ", text), ")"));
  }
  for (const auto& [p, relation, holds] : guards_) {
    const char* sign = relation == Relation::zero ? (holds ? "==" : "!=") : (holds ? ">=" : "<");
    lines.push_back(concat("guard ", text_of(p), " ", sign, " 0"));
  }
  return lines;
}

std::optional<std::int64_t> example_of(const Size& size) {
  if (size.is_constant()) return size.value();
  return size.expression()->table->example(size.expression()->terms);
}

TensorType without_symbols(TensorType type) {
  for (int axis = 0; type.shape.has_rank() && axis < type.shape.rank(); ++axis) {
    if (type.shape[axis].expression() != nullptr) type.shape[axis] = Dim();
  }
  return type;
}

std::optional<Ints> example_of(const Shape& shape) {
  if (!shape.has_extents()) return std::nullopt;
  Ints sizes;
  for (const Dim& dim : shape) {
    const Expression* open = dim.expression();
    const std::optional<std::int64_t> size =
        open != nullptr ? open->table->example(open->terms) : dim.size();
    if (!size) return std::nullopt;
    sizes.push_back(*size);
  }
  return sizes;
}

double estimated_volume(const Shape& shape) {
  constexpr std::int64_t unknown_size = 16;
  double volume = 1;
  for (const Dim& dim : shape) {
    const auto size = dim.has_extent() ? example_of(dim.extent()) : std::nullopt;
    volume *= static_cast<double>(size.value_or(unknown_size));
  }
  return volume;
}

std::int64_t evaluate(const Size& size, const SizeValues& values) {
  if (size.is_constant()) return size.value();
  return size.expression()->table->evaluate(size.expression()->terms, values);
}

Ints evaluate(const Shape& shape, const SizeValues& values) {
  Ints sizes;
  for (const Dim& dim : shape) {
    const Expression* open = dim.expression();
    sizes.push_back(open != nullptr ? open->table->evaluate(open->terms, values) : dim.size());
    require(sizes.back() >= 0, "a dimension cannot be ", sizes.back());
  }
  return sizes;
}

}  // namespace tenon::detail
