#include "loops/program.hpp"

#include <tenon/core/error.hpp>

namespace tenon::detail::loops {
namespace {

using Kind = Value::Kind;

/// Expressions are traversed by recursion, so this limit protects the stack.
constexpr int deepest = 1 << 13;
constexpr int most_values = 1 << 19;
/// What `volume` takes an open or a computed count to be.
constexpr double guessed_count = 256;
/// Doubles hold every integer up to this.
constexpr double exact_in_f64 = 0x1p53;

/// With these limits, no position of an axis of up to 2^40 overflows.
bool is_moderate(const Affine& line) {
  const auto is_small = [](const auto& term) { return std::abs(term.second) <= 1 << 17; };
  return std::abs(line.constant) <= std::int64_t{1} << 40 && line.coefficients.size() <= 16 &&
         std::ranges::all_of(line.coefficients, is_small);
}

Affine plus_multiple(Affine a, const Affine& b, std::int64_t factor) {
  a.constant += factor * b.constant;
  for (const auto& [axis, coefficient] : b.coefficients) {
    a.coefficients[axis] += factor * coefficient;
    if (a.coefficients[axis] == 0) a.coefficients.erase(axis);
  }
  return a;
}

/// Of integer arithmetic that does not overflow.
Bounds combined(Primitive primitive, Bounds a, Bounds b) {
  switch (primitive) {
    case Primitive::neg: return {-a.high, -a.low};
    case Primitive::abs: return {0, std::max(-a.low, a.high)};
    case Primitive::add: return {a.low + b.low, a.high + b.high};
    case Primitive::sub: return {a.low - b.high, a.high - b.low};
    case Primitive::mul: {
      const auto [low, high] =
          std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
      return {low, high};
    }
    case Primitive::rem: return a.low >= 0 && b.low >= 1 ? Bounds{0, b.high - 1} : Bounds{};
    default: return {};
  }
}

}  // namespace

std::optional<Id> Affine::shifted_axis() const {
  if (rest != none || coefficients.size() != 1 || coefficients.begin()->second != 1) return {};
  return coefficients.begin()->first;
}

Value identity_of(Primitive primitive, DType lane) {
  return with_lane(lane, [&]<class T>(std::type_identity<T>) {
    if (primitive == Primitive::add) return literal_value(T{0});
    return literal_value(convert<T>(primitive == Primitive::min ? HUGE_VAL : -HUGE_VAL));
  });
}

Program::Program(const Program& other)
    : name(other.name),
      arrays(other.arrays),
      stages(other.stages),
      numbers_(other.numbers_),
      facts_(other.facts_) {
  for (auto value = numbers_.begin(); value != numbers_.end(); ++value)
    facts_[value->second].value = value;
}

Id Program::add(const Value& value) {
  if (const auto known = numbers_.find(value); known != numbers_.end()) return known->second;
  if (const std::optional<Id> simpler = folded(value)) return *simpler;
  if (const std::optional<Id> simpler = simplified(value)) return *simpler;
  int depth = 1;
  for (const Id argument : value.arguments) depth = std::max(depth, facts_[argument].depth + 1);
  require(depth <= deepest && value_count() < most_values,
          "the body has too many steps: write a long C++ loop as math::sum or math::fold");

  const Id id = value_count();
  std::set<Id> axes;
  bool is_fixed = value.kind != Kind::index && value.kind != Kind::read;
  bool may_fail = value.kind == Kind::reduce && Value::Use(value.number) == Value::Use::needs_terms;
  for (const Id argument : value.arguments) {
    may_fail = may_fail || facts_[argument].may_fail;
    axes.insert(facts_[argument].axes.begin(), facts_[argument].axes.end());
    is_fixed = is_fixed && facts_[argument].is_fixed;
  }
  if (value.kind == Kind::index) axes.insert(id);
  if (value.kind == Kind::reduce) axes.erase(value.arguments[0]);
  facts_.push_back({numbers_.emplace(value, id).first, Ids(axes.begin(), axes.end()),
                    derive_bounds(value), depth, is_fixed, may_fail});
  for (int axis = 0; axis < std::ssize(value.boundaries); ++axis) {
    if (value.boundaries[axis] != Boundary::zero && !is_in_range(id, axis))
      facts_.back().may_fail = true;
  }
  return id;
}

std::optional<Id> Program::folded(const Value& value) {
  const auto is_number = [&](Id id) { return (*this)[id].kind == Kind::literal; };
  const bool converts_once = value.kind == Kind::cast && value.through == value.lane;
  if (value.kind != Kind::arithmetic && !converts_once) return {};
  if (!std::ranges::all_of(value.arguments, is_number)) return {};
  return with_lane(value.lane, [&]<class T>(std::type_identity<T>) {
    T x[3]{};
    std::ranges::transform(value.arguments, x, [&](Id id) { return number_of<T>((*this)[id]); });
    return add(literal_value(converts_once ? x[0] : evaluate(value.primitive, x[0], x[1], x[2])));
  });
}

/// These change no result.
std::optional<Id> Program::simplified(const Value& value) {
  using enum Primitive;
  const Ids& x = value.arguments;
  if (value.kind == Kind::cast && value.through == value.lane && (*this)[x[0]].lane == value.lane)
    return x[0];
  if (value.kind == Kind::frozen && is_fixed(x[0])) return x[0];
  if (value.is(where) && (*this)[x[0]].kind == Kind::literal) return x[is_literal(x[0], 0) ? 2 : 1];
  if (value.is(pow) && is_literal(x[1], 1)) return x[0];
  if (value.is(pow) && is_literal(x[1], 2)) return apply(mul, {x[0], x[0]});
  if (value.is(sub) && !is_float(value.lane) && is_literal(x[1], 0)) return x[0];
  for (const int side : {0, 1}) {
    if (value.is(mul) && is_literal(x[side], 1)) return x[1 - side];
    if (value.is(mul) && is_literal(x[side], -1)) return apply(neg, {x[1 - side]});
    if (value.is(add) && !is_float(value.lane) && is_literal(x[side], 0)) return x[1 - side];
  }
  return {};
}

Bounds Program::derive_bounds(const Value& value) const {
  const auto of = [&](std::size_t i) {
    return bounds_of(value.arguments[std::min(i, value.arguments.size() - 1)]);
  };
  // A real without bounds may be NaN, and an integer may have wrapped.
  const auto is_exact = [](Bounds b) { return b.within(-exact_in_f64, exact_in_f64); };
  const auto if_exact = [&](Bounds b) { return is_exact(b) ? b : Bounds{}; };
  switch (value.kind) {
    case Kind::literal: return if_exact({number_of<double>(value), number_of<double>(value)});
    case Kind::index: return if_exact({0, of(0).high - 1});
    case Kind::cast: {
      const bool is_kept = value.through == value.lane && of(0).within(0, 0x1p24);
      return is_kept ? Bounds{std::floor(of(0).low), std::ceil(of(0).high)} : Bounds{};
    }
    case Kind::reduce: {
      const bool has_terms = bounds_of(count_of(value.arguments[0])).low >= 1;
      return value.primitive != Primitive::add && has_terms ? if_exact(of(1)) : Bounds{};
    }
    case Kind::arithmetic: break;
    default: return {};
  }
  if (is_comparison(value.primitive)) return {0, 1};
  if (value.is(Primitive::where))
    return if_exact({std::min(of(1).low, of(2).low), std::max(of(1).high, of(2).high)});
  const bool are_exact = is_exact(of(0)) && is_exact(of(1));
  if (value.is(Primitive::min) && (are_exact || value.lane == DType::i64))
    return {std::min(of(0).low, of(1).low), std::min(of(0).high, of(1).high)};
  if (value.is(Primitive::max) && (are_exact || value.lane == DType::i64))
    return {std::max(of(0).low, of(1).low), std::max(of(0).high, of(1).high)};
  if (!are_exact || value.lane != DType::i64) return {};
  return if_exact(combined(value.primitive, of(0), of(1)));
}

Id Program::literal(DType lane, double number) {
  return with_lane(
      lane, [&]<class T>(std::type_identity<T>) { return add(literal_value(convert<T>(number))); });
}

Id Program::integer(std::int64_t number) { return add(literal_value(number)); }

Id Program::new_axis(Id count) {
  Value axis{.kind = Kind::index, .arguments = {count}, .number = value_count()};
  while (numbers_.contains(axis)) ++axis.number;
  return add(axis);
}

Id Program::apply(Primitive primitive, const Ids& arguments) {
  return add({Kind::arithmetic, (*this)[arguments[0]].lane, arguments, primitive});
}

Id Program::cast(Id value, DType lane) {
  return add({.kind = Kind::cast, .lane = lane, .arguments = {value}, .through = lane});
}

Id Program::reduce(Primitive primitive, Id axis, Id term, Value::Use use) {
  return add({Kind::reduce, (*this)[term].lane, {axis, term}, primitive, static_cast<int>(use)});
}

Id Program::read(int array, const Ids& position, Boundaries boundaries) {
  boundaries.resize(position.size());
  return add({.kind = Kind::read,
              .lane = compute_type(arrays[array].dtype),
              .arguments = position,
              .number = array,
              .boundaries = std::move(boundaries)});
}

int Program::add_array(Array array) {
  arrays.push_back(std::move(array));
  return static_cast<int>(arrays.size()) - 1;
}

std::optional<std::int64_t> Program::integer_of(Id id) const {
  const Value& value = (*this)[id];
  if (value.kind != Kind::literal || value.lane != DType::i64) return std::nullopt;
  return number_of<std::int64_t>(value);
}

bool Program::is_in_range(Id read, int axis) const {
  const Id size = arrays[array_of(read)].shape[axis];
  const Id position = (*this)[read].arguments[axis];
  return bounds_of(position).within(0, bounds_of(size).low - 1) ||
         ((*this)[position].kind == Kind::index && count_of(position) == size);
}

bool Program::is_literal(Id id, double number) const {
  return (*this)[id].kind == Kind::literal && number_of<double>((*this)[id]) == number;
}

Affine Program::affine(Id id) const {
  if ((*this)[id].kind == Kind::index) return {.coefficients = {{id, 1}}};
  std::map<Id, Affine> lines;
  const auto derive = [&](Id part) -> Affine {
    using enum Primitive;
    const Value& value = (*this)[part];
    const auto line = [&](int i) { return lines[value.arguments[i]]; };
    if (value.kind == Kind::index) return {.coefficients = {{part, 1}}};
    if (const auto number = integer_of(part); number && bounds_of(part).within(-0x1p40, 0x1p40))
      return {*number};
    if (value.is(neg) && line(0).rest == none) return plus_multiple({}, line(0), -1);
    if (value.is(sub) && line(1).rest == none) return plus_multiple(line(0), line(1), -1);
    for (const int side : {1, 0}) {
      if (value.is(add) && line(side).rest == none)
        return plus_multiple(line(1 - side), line(side), 1);
      const bool scales = value.is(mul) && integer_of(value.arguments[side]) &&
                          bounds_of(value.arguments[side]).within(-0x1p17, 0x1p17);
      if (scales && line(1 - side).rest == none)
        return plus_multiple({}, line(1 - side), line(side).constant);
    }
    return {.rest = part};
  };
  for (const Id part : reached_from(Ids{id})) {
    const Affine line = derive(part);
    lines[part] = is_moderate(line) ? line : Affine{.rest = part};
  }
  return lines[id];
}

double Program::volume(const Ids& axes) const {
  double total = 1;
  for (const Id axis : axes) {
    const Id count = count_of(axis);
    total *= integer_of(count) ? std::max(number_of<double>((*this)[count]), 0.0) : guessed_count;
  }
  return total;
}

double Program::elements(int array) const {
  double total = 1;
  for (const Id size : arrays[array].shape)
    total *= integer_of(size) ? number_of<double>((*this)[size]) : guessed_count;
  return total;
}

Ids Program::reached_from(const Ids& roots) const {
  std::vector<bool> is_reached(value_count());
  Ids reached;
  const auto reach = [&](Id id) {
    if (!is_reached[id]) reached.push_back(id);
    is_reached[id] = true;
  };
  std::ranges::for_each(roots, reach);
  for (std::size_t next = 0; next < reached.size();)
    std::ranges::for_each((*this)[reached[next++]].arguments, reach);
  std::ranges::sort(reached);
  return reached;
}

Ids Program::reached_from(const std::vector<Statement>& statements) const {
  Ids roots;
  for (const Statement& each : statements) {
    roots.insert(roots.end(), {each.place, each.value});
    roots.insert(roots.end(), each.axes.begin(), each.axes.end());
  }
  return reached_from(roots);
}

Ids Program::reads_of(std::span<const Statement> statements) const {
  Ids roots;
  for (const Statement& each : statements) {
    const Ids& position = (*this)[each.place].arguments;
    roots.insert(roots.end(), position.begin(), position.end());
    roots.push_back(each.value);
    roots.insert(roots.end(), each.axes.begin(), each.axes.end());
  }
  Ids reads = reached_from(roots);
  std::erase_if(reads, [&](Id id) { return (*this)[id].kind != Kind::read; });
  return reads;
}

std::set<int> Program::arrays_read(const Stage& stage) const {
  std::set<int> read;
  for (const Id id : reads_of(stage.statements)) read.insert(array_of(id));
  return read;
}

bool Program::may_meet(Id a, Id b, Id time) const {
  if (array_of(a) != array_of(b)) return false;
  if ((*this)[a].arguments.empty()) return true;
  const Affine first = affine((*this)[a].arguments[0]);
  const Affine second = affine((*this)[b].arguments[0]);
  return first.shifted_axis() != time || second.shifted_axis() != time ||
         first.constant == second.constant;
}

Id Program::with_arguments(Id id, const std::map<Id, Id>& replacements) {
  Value value = (*this)[id];
  for (Id& argument : value.arguments) {
    if (const auto found = replacements.find(argument); found != replacements.end())
      argument = found->second;
  }
  if (value.arguments == (*this)[id].arguments) return id;
  return add(value);
}

void Program::rewrite(Stage& stage, const Change& change) {
  rewrite(stage, [&](Id /*old*/, Id id) { return change(id); });
}

void Program::rewrite(Stage& stage, const std::function<Id(Id old, Id)>& change) {
  std::map<Id, Id> changed;
  for (const Id id : reached_from(stage.statements))
    changed[id] = change(id, with_arguments(id, changed));
  for (Statement& each : stage.statements) {
    each.place = changed[each.place];
    each.value = changed[each.value];
    for (Id& axis : each.axes) axis = changed[axis];
  }
  if (stage.time != none) stage.time = changed[stage.time];
}

void Program::rewrite(const Change& change) {
  for (Array& array : arrays) {
    std::map<Id, Id> changed;
    for (const Id id : reached_from(array.shape)) changed[id] = change(with_arguments(id, changed));
    for (Id& size : array.shape) size = changed[size];
  }
  for (Stage& stage : stages) rewrite(stage, change);
}

Id Program::substitute(Id id, Id axis, Id replacement) {
  if (axis == replacement || !depends_on(id, axis)) return id;
  std::map<Id, Id> changed{{axis, replacement}};
  for (const Id part : reached_from(Ids{id})) {
    if (part != axis && depends_on(part, axis)) changed[part] = with_arguments(part, changed);
  }
  return changed[id];
}

Program Program::with_sizes(const Ints& sizes) const {
  Program sized = *this;
  sized.rewrite([&](Id id) {
    if (sized[id].kind != Kind::size) return id;
    require(sized[id].number < sizes.size(), "it has too few sizes");
    return sized.integer(sizes[sized[id].number]);
  });
  return sized;
}

void Program::prune() {
  std::vector<bool> is_needed;
  for (const Array& array : arrays) is_needed.push_back(array.role == Array::Role::output);
  for (std::vector<bool> before; before != is_needed;) {
    before = is_needed;
    for (const Stage& stage : stages) {
      for (const Statement& each : stage.statements) {
        if (!is_needed[array_of(each.place)]) continue;
        for (const Id read : reads_of(each)) is_needed[array_of(read)] = true;
      }
    }
  }
  for (Stage& stage : stages) {
    std::erase_if(stage.statements,
                  [&](const Statement& each) { return !is_needed[array_of(each.place)]; });
  }
  std::erase_if(stages, [](const Stage& stage) { return stage.statements.empty(); });
}

double Program::work(const std::vector<Statement>& statements) const {
  double total = 0;
  for (const Id id : reached_from(statements)) {
    const Value& value = (*this)[id];
    if (value.kind == Kind::arithmetic) total += volume(axes_of(id));
    if (value.kind == Kind::reduce) total += volume(axes_of(id)) * volume({value.arguments[0]});
  }
  for (const Statement& each : statements) total += volume(each.axes);
  return total;
}

}  // namespace tenon::detail::loops
