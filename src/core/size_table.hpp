#pragma once

/// The symbols and guards behind the `Size`s of one plan.
///
/// A size is a polynomial in symbols, of three kinds:
///
///     length                      an axis of an input
///     s1 = floor(length, 2)       a function of other sizes
///     s2                          read from a tensor during a run, as after NonZero
///
/// A plan is made for some particular inputs, which give each symbol an *example* value, unless it
/// depends on data. A question that algebra cannot settle is answered from the examples, and the
/// answer is kept as a guard. One that says two sizes are equal also rewrites one as the other.

#include <functional>
#include <set>
#include <span>

#include <tenon/core/shape.hpp>

#include "core/polynomial.hpp"

namespace tenon::detail {

class SizeTable;

struct Expression {
  std::shared_ptr<SizeTable> table;
  Polynomial terms;
};

/// The value of each of a table's symbols in one run.
using SizeValues = std::vector<std::int64_t>;
using SizeFunction = std::function<std::int64_t(std::span<const std::int64_t> arguments)>;

/// A function of sizes that its name alone tells, such as "floor" or "min".
struct NamedSizeFunction {
  std::string_view name;
  std::size_t arity;
  std::int64_t (*compute)(std::span<const std::int64_t> arguments);
};
/// Null if there is none of this name.
const NamedSizeFunction* named_size_function(std::string_view name);

class SizeTable : public std::enable_shared_from_this<SizeTable> {
 public:
  /// What a guard says of a polynomial.
  enum class Relation : std::uint8_t { zero, not_negative };
  struct Symbol {
    std::string name;
    bool is_size;
    /// Only a function has these three.
    std::string function{};
    std::vector<Polynomial> arguments{};
    SizeFunction compute{};
    bool has_example = false;
    /// What a guard has shown it to equal.
    std::optional<Polynomial> replacement{};
  };
  struct Guard {
    Polynomial p;
    Relation relation;
    bool holds;

    friend auto operator<=>(const Guard&, const Guard&) = default;
  };

  SizeTable() = default;
  /// Restores a saved table. Each function's arguments have only earlier symbols.
  SizeTable(std::vector<Symbol> symbols, SizeValues examples, std::set<Guard> guards)
      : symbols_(std::move(symbols)), examples_(std::move(examples)), guards_(std::move(guards)) {}
  const std::vector<Symbol>& symbols() const { return symbols_; }
  const SizeValues& examples() const { return examples_; }
  const std::set<Guard>& guards() const { return guards_; }

  // While the plan is made.

  Size input_size(std::string_view name, std::int64_t example);
  Size read_size();
  /// `compute(arguments)`. Equal names must mean equal functions. `is_size` promises that the
  /// result is never negative. If it throws for the examples, those are pinned.
  Size function(const std::string& name, const std::vector<Size>& arguments, SizeFunction compute,
                bool is_size);
  /// The same for a `NamedSizeFunction`.
  Size function(const std::string& name, const std::vector<Size>& arguments, bool is_size) {
    return function(name, arguments, named_size_function(name)->compute, is_size);
  }
  /// True if `result` is that function of `argument` and others, directly or by way of itself.
  bool is_result_of(std::string_view function, const Polynomial& result,
                    const Polynomial& argument) const;
  /// Returns nothing if it depends on data.
  std::optional<bool> decide(Relation relation, const Polynomial& p);
  /// Ties the plan to the examples of these sizes. An error on those may be survived, as in a
  /// branch that is not taken, and other sizes need not meet it.
  void pin(const std::vector<Size>& sizes);
  /// True if algebra shows that `p` is never negative.
  bool is_never_negative(const Polynomial& p) const;
  /// `p` with the guards' equalities applied, or nothing if none does.
  std::optional<Polynomial> rewritten(const Polynomial& p) const;
  Size size_of(Polynomial p);
  std::optional<std::int64_t> example(const Polynomial& p) const;

  // In a run. These change nothing, so threads may share the table.

  std::size_t symbol_count() const { return symbols_.size(); }
  /// Computes all that follows from the sizes of the inputs, which are numbered in the order of the
  /// calls of `input_size`. Returns whether the guards hold.
  bool admits(const std::function<std::int64_t(int)>& input_size, SizeValues& values) const;
  std::int64_t evaluate(const Polynomial& p, const SizeValues& values) const;

  std::string text_of(const Polynomial& p) const;
  /// A line for each symbol and each guard.
  std::vector<std::string> describe() const;

 private:
  Size add(Symbol symbol, std::optional<std::int64_t> example);
  std::int64_t compute(const Symbol& symbol, const SizeValues& values) const;
  bool test(const Polynomial& p, Relation relation, const SizeValues& values) const;
  void eliminate_a_symbol(const Polynomial& zero);

  std::vector<Symbol> symbols_;
  SizeValues examples_;
  std::set<Guard> guards_;
};

/// The table of the first size that is not a constant, or null.
SizeTable* table_of(std::span<const Size> sizes);
Polynomial polynomial_of(const Size& size);

/// The size of the result where axes of these sizes are broadcast together. They admit each other.
Size broadcast_size(const Size& a, const Size& b);

/// The value for the inputs that the plan is made for, or nothing if it depends on data.
std::optional<std::int64_t> example_of(const Size& size);
std::optional<Ints> example_of(const Shape& shape);
/// The type with each open size unknown.
TensorType without_symbols(TensorType type);
/// A guess at the number of elements, for comparing costs.
double estimated_volume(const Shape& shape);

std::int64_t evaluate(const Size& size, const SizeValues& values);
/// The shape must have extents.
Ints evaluate(const Shape& shape, const SizeValues& values);

}  // namespace tenon::detail
