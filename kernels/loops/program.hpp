#pragma once

/// A *loop program* is a list of statements, each of which sets or adds to the elements of a tensor
/// at every position of some axes. These three are a scan and a sum:
///
///     for d:              h[0, d] = 0
///     for d, t in order:  h[t + 1, d] = a[t, d] * h[t, d] + b[t, d]
///                         y[t] += h[t + 1, d]
///
/// Values are pure expressions, and belong to no loop: a back end computes each wherever the axes
/// that it depends on allow. An element is complete before anything reads it. That makes the
/// adjoint of a program its statements in reverse, with reads and additions swapped.

#include <algorithm>
#include <cstring>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <tenon/core/boundary.hpp>
#include <tenon/core/list.hpp>
#include <tenon/core/primitive.hpp>

namespace tenon::detail::loops {

/// The number of a value. A value's arguments have lower numbers than it has.
using Id = int;
using Ids = std::vector<Id>;
inline constexpr Id none = -1;

inline bool contains(const Ids& ids, Id id) { return std::ranges::count(ids, id) > 0; }

/// A real scalar in one of a formula's four lanes.
struct Value {
  enum class Kind : std::uint8_t {
    literal,
    /// Open size `number` of the program.
    size,
    /// An *axis*, which runs from 0 up to its argument. `number` tells equal ones apart.
    index,
    /// The element of tensor `number` at the arguments.
    read,
    /// Converts its argument to `through`, and then to the lane.
    cast,
    /// A primitive, whose arguments are in the same lane.
    arithmetic,
    /// Combines its second argument over the axis that is its first, by `add`, `min` or `max`.
    /// `number` is a `Use`.
    reduce,
    /// Its argument, which gradients take as a constant.
    frozen
  };
  enum class Use : std::uint8_t {
    plain,
    /// Its terms are computed again and compared with it. Both passes must round alike, so they
    /// stay in one stage.
    compared,
    /// An empty range is an error.
    needs_terms
  };

  Kind kind = Kind::literal;
  DType lane = DType::i64;
  Ids arguments{};
  Primitive primitive = Primitive::literal;
  int number = 0;
  /// A read has one for each argument.
  Boundaries boundaries{};
  DType through = DType::f32;
  /// The bytes of a literal.
  std::uint64_t bits = 0;

  bool is(Primitive p) const { return kind == Kind::arithmetic && primitive == p; }
  friend auto operator<=>(const Value&, const Value&) = default;
};

/// A tensor of reals. A complex port is two of them.
struct Array {
  enum class Role : std::uint8_t { input, output, local };

  std::string name;
  DType dtype;
  Ids shape;
  Role role = Role::local;
  /// Which of the inputs or of the outputs.
  int port = 0;
  bool is_imaginary = false;
};

struct Statement {
  /// A read, which names the element that is written.
  Id place;
  Id value;
  /// Arrays start as zeros.
  bool adds;
  /// From the outermost. They include all that the place and the value depend on.
  Ids axes;
};

/// Statements that run together. Without a `time` axis, none reads what another writes. With one,
/// all have that axis, and run in their order at each of its positions in turn.
struct Stage {
  std::vector<Statement> statements;
  Id time = none;
  bool backwards = false;
};

/// The least and the greatest that a value can be.
struct Bounds {
  double low = -HUGE_VAL;
  double high = HUGE_VAL;

  bool within(double least, double greatest) const { return low >= least && high <= greatest; }
};

/// An integer as `constant + rest + the sum of coefficient * axis`.
struct Affine {
  std::int64_t constant = 0;
  std::map<Id, std::int64_t> coefficients{};
  Id rest = none;

  /// The axis, if it is one plus a constant.
  std::optional<Id> shifted_axis() const;
};

class Program {
 public:
  /// Of the operator that it came from.
  std::string name;
  std::vector<Array> arrays;
  std::vector<Stage> stages;

  int value_count() const { return static_cast<int>(facts_.size()); }
  const Value& operator[](Id id) const { return facts_[id].value->first; }

  /// Returns an equal value if there is one, and folds literals.
  Id add(const Value& value);
  Id literal(DType lane, double number);
  Id integer(std::int64_t number);
  /// An axis that differs from all others.
  Id new_axis(Id count);
  Id apply(Primitive primitive, const Ids& arguments);
  Id cast(Id value, DType lane);
  Id reduce(Primitive primitive, Id axis, Id term, Value::Use use = Value::Use::plain);
  /// Without boundaries, each position is checked.
  Id read(int array, const Ids& position, Boundaries boundaries = {});
  int add_array(Array array);

  /// The axes that a value depends on, in rising order. An axis depends on itself, and on those of
  /// its count.
  Ids axes_of(Id id) const { return facts_[id].axes; }
  bool depends_on(Id id, Id axis) const { return contains(facts_[id].axes, axis); }
  /// True if it follows from literals and sizes alone.
  bool is_fixed(Id id) const { return facts_[id].is_fixed; }
  /// False if no position in it can be out of range, and no reduction in it can lack terms.
  bool may_fail(Id id) const { return facts_[id].may_fail; }
  /// True if this position of a read needs no boundary rule.
  bool is_in_range(Id read, int axis) const;
  Bounds bounds_of(Id id) const { return facts_[id].bounds; }
  std::optional<std::int64_t> integer_of(Id id) const;
  bool is_literal(Id id, double number) const;
  Affine affine(Id id) const;

  Id count_of(Id axis) const { return (*this)[axis].arguments[0]; }
  int array_of(Id read) const { return (*this)[read].number; }
  /// The number of positions, where a count that is open or computed is a guess.
  double volume(const Ids& axes) const;
  /// The same of an array.
  double elements(int array) const;

  /// The values that these need, themselves included, in rising order.
  Ids reached_from(const Ids& roots) const;
  Ids reached_from(const std::vector<Statement>& statements) const;
  /// The reads of statements, other than their places.
  Ids reads_of(std::span<const Statement> statements) const;
  Ids reads_of(const Statement& statement) const { return reads_of({&statement, 1}); }
  std::set<int> arrays_read(const Stage& stage) const;

  /// False if two accesses are of different arrays, or of different steps along `time`.
  bool may_meet(Id a, Id b, Id time) const;

  /// Builds the values again from the bottom up, with `change` applied to each.
  using Change = std::function<Id(Id)>;
  void rewrite(Stage& stage, const Change& change);
  void rewrite(const Change& change);
  /// The same, where `change` is also told which value it was.
  void rewrite(Stage& stage, const std::function<Id(Id old, Id)>& change);
  Id substitute(Id id, Id axis, Id replacement);

  /// The same program with literals for its open sizes.
  Program with_sizes(const Ints& sizes) const;
  /// Drops the statements that no output needs.
  void prune();
  /// About how many operations a run takes.
  double work(const std::vector<Statement>& statements) const;

  Program() = default;
  Program(const Program& other);
  Program(Program&&) = default;
  Program& operator=(Program&&) = default;

 private:
  using Numbers = std::map<Value, Id>;
  struct Facts {
    Numbers::const_iterator value;
    Ids axes;
    Bounds bounds;
    int depth;
    bool is_fixed;
    bool may_fail;
  };

  std::optional<Id> folded(const Value& value);
  std::optional<Id> simplified(const Value& value);
  Bounds derive_bounds(const Value& value) const;
  Id with_arguments(Id id, const std::map<Id, Id>& replacements);

  /// The values live here, so references to them stay valid as others are added.
  Numbers numbers_;
  std::vector<Facts> facts_;
};

/// Calls `f(std::type_identity<T>{})` for the type of a lane.
template <class F>
auto with_lane(DType lane, const F& f) {
  if (lane == DType::f32) return f(std::type_identity<float>{});
  if (lane == DType::f64) return f(std::type_identity<double>{});
  if (lane == DType::u64) return f(std::type_identity<std::uint64_t>{});
  return f(std::type_identity<std::int64_t>{});
}

template <class T>
Value literal_value(T number) {
  Value value{.lane = dtype_of<T>};
  std::memcpy(&value.bits, &number, sizeof number);
  return value;
}

/// The number of a literal, converted to `To`.
template <class To>
To number_of(const Value& literal) {
  return with_lane(literal.lane, [&]<class T>(std::type_identity<T>) {
    T number;
    std::memcpy(&number, &literal.bits, sizeof number);
    return convert<To>(number);
  });
}

/// The result of a reduction over nothing.
Value identity_of(Primitive primitive, DType lane);

}  // namespace tenon::detail::loops
