#include "op/formula_text.hpp"

#include <algorithm>
#include <map>

#include <tenon/core/error.hpp>

#include "core/recycler.hpp"
#include "core/words.hpp"
#include "op/term.hpp"

namespace tenon::detail {
namespace {

// clang-format off
/// The names of the primitives, in the order of their enumeration, from `neg` on.
constexpr std::string_view names[] = {
    "neg", "abs", "floor", "ceil", "round", "sqrt", "exp", "expm1", "log", "log1p", "sin", "cos",
    "atan", "tanh", "erf", "add", "sub", "mul", "div", "rem", "pow", "min", "max", "bit_and",
    "bit_or", "bit_xor", "less", "less_equal", "equal", "where"};
// clang-format on
constexpr int first_named = static_cast<int>(Primitive::neg);
static_assert(first_named + std::ssize(names) == static_cast<int>(Primitive::where) + 1);

/// Expressions are traversed by recursion, so this limit protects the stack.
constexpr std::size_t max_statements = 8192;

class Writer {
 public:
  FormulaText write(const Traced& result) && {
    std::string parts = name(result.term());
    if (result.is_complex()) parts += " " + name(result.imag().term());
    text_.code += "y = " + parts;
    return std::move(text_);
  }

 private:
  std::string name(const Term& term) {
    if (const auto known = names_.find(&term); known != names_.end()) return known->second;
    return names_[&term] = define(term);
  }

  std::string define(const Term& term) {
    if (term.primitive == Primitive::load) {
      std::vector<int>& inputs = text_.inputs;
      const auto position = std::ranges::find(inputs, term.input) - inputs.begin();
      if (position == std::ssize(inputs)) inputs.push_back(term.input);
      return concat("x", position, term.imaginary ? "i" : "");
    }
    if (term.primitive == Primitive::literal) {
      std::string number = std::visit([](auto value) { return concat(value); }, term.value);
      const bool looks_whole = number.find_first_not_of("-0123456789") == std::string::npos;
      if (std::holds_alternative<double>(term.value) && looks_whole) number += ".0";
      return term.dtype ? statement(concat(*term.dtype, " ", number)) : number;
    }
    std::string words = term.primitive == Primitive::cast && term.dtype
                            ? to_string(*term.dtype)
                            : std::string(name_of(term.primitive));
    for (const auto& argument : term.operands()) words += " " + name(*argument);
    return statement(words);
  }

  std::string statement(const std::string& words) {
    const auto [found, is_new] = statements_.try_emplace(words, concat("t", statements_.size()));
    if (is_new) text_.code += concat(found->second, " = ", words, "; ");
    return found->second;
  }

  FormulaText text_;
  std::map<const Term*, std::string> names_;
  std::map<std::string, std::string> statements_;
};

using words::number_in;
using words::split;

Traced function_of(std::string_view name, const RecycledVector<Traced>& arguments) {
  const std::optional<DType> dtype = find_dtype(name);
  const std::optional<Primitive> found = find_primitive(name);
  require(found || (dtype && !is_complex(*dtype)), "there is no function ", name);
  const Primitive primitive = found.value_or(Primitive::cast);
  require(std::ssize(arguments) == arity(primitive), name, " takes ", arity(primitive),
          " arguments");
  return replayed({primitive, dtype}, arguments);
}

}  // namespace

std::string_view name_of(Primitive primitive) {
  return names[static_cast<int>(primitive) - first_named];
}

std::optional<Primitive> find_primitive(std::string_view name) {
  const auto* found = std::ranges::find(names, name);
  if (found == std::end(names)) return std::nullopt;
  return Primitive(first_named + (found - names));
}

FormulaText write_formula(const Traced& result) { return Writer().write(result); }

Traced read_formula(const std::string& code, const std::function<Traced(int)>& input) {
  RecycledMap<std::string_view, Traced> defined;
  const auto value = [&](std::string_view word) -> Traced {
    if (const auto found = defined.find(word); found != defined.end()) return found->second;
    if (const auto whole = number_in<std::int64_t>(word)) return *whole;
    if (const auto real = number_in<double>(word)) return *real;
    const bool imaginary = word.ends_with('i');
    const auto index = number_in<std::uint16_t>(word.substr(1, word.size() - (imaginary ? 2 : 1)));
    if (!word.starts_with('x') || !index) fail("the formula does not define ", word);
    return imaginary ? input(*index).imag() : input(*index).real();
  };

  const RecycledVector<std::string_view> statements = split(code, ';');
  require(statements.size() <= max_statements, "a formula has at most ", max_statements, " steps");
  for (const std::string_view& statement : statements) {
    const RecycledVector<std::string_view> words = split(statement, ' ');
    require(words.size() >= 3 && words[1] == "=", "\"", statement, "\" is no statement");
    if (&statement == &statements.back() && words[0] == "y" && words.size() <= 4) {
      return words.size() == 3 ? value(words[2])
                               : Traced::complex(value(words[2]), value(words[3]));
    }
    RecycledVector<Traced> arguments;
    for (std::size_t i = 3; i < words.size(); ++i) arguments.push_back(value(words[i]));
    defined[words[0]] = function_of(words[2], arguments);
  }
  fail("a formula ends with its result, as in `y = t0`");
}

}  // namespace tenon::detail
