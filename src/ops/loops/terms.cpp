#include "ops/loops/terms.hpp"

#include "op/map_call.hpp"
#include "op/term.hpp"

namespace tenon::detail::loops {

Traced traced_literal(const Value& literal) {
  const Traced number = is_float(literal.lane) ? Traced(number_of<double>(literal))
                                               : Traced(number_of<std::int64_t>(literal));
  return number.cast(literal.lane);
}

Traced traced(const Program& program, Id id, std::optional<DType> dtype) {
  if (program[id].kind == Value::Kind::literal && !dtype) return traced_literal(program[id]);
  return promoting(Traced::input(id, dtype.value_or(program[id].lane)));
}

Id add_term(Program& program, const Traced& term, DType lane) {
  const Formula formula = assembled(term, lane);
  Ids ids;
  for (const Instruction& step : formula.code) {
    Value value{Value::Kind::arithmetic, step.lane, {}, step.primitive};
    for (int i = 0; i < arity(step.primitive); ++i)
      value.arguments.push_back(ids[step.arguments[i]]);
    if (step.primitive == Primitive::load) {
      ids.push_back(program.cast(step.arguments[0], step.lane));
    } else if (step.primitive == Primitive::literal) {
      ids.push_back(program.add({.lane = step.lane, .bits = step.bits}));
    } else if (step.primitive == Primitive::cast) {
      const bool narrows = step.through != program[value.arguments[0]].lane;
      ids.push_back(program.add({.kind = Value::Kind::cast,
                                 .lane = step.lane,
                                 .arguments = value.arguments,
                                 .through = narrows ? step.through : step.lane}));
    } else {
      ids.push_back(program.add(value));
    }
  }
  return ids[formula.results[0]];
}

Id size_value(Program& program, std::vector<Size>& sizes, const Size& size) {
  if (size.is_constant()) return program.integer(size.value());
  const auto number =
      std::ranges::find_if(sizes, [&](const Size& s) { return same_size(s, size); }) -
      sizes.begin();
  if (number == std::ssize(sizes)) sizes.push_back(size);
  return program.add({.kind = Value::Kind::size, .number = static_cast<int>(number)});
}

Size size_from(const Program& program, Id id, std::span<const Size> sizes) {
  const Value& value = program[id];
  if (const std::optional<std::int64_t> number = program.integer_of(id)) return *number;
  if (value.kind == Value::Kind::size && value.number < std::ssize(sizes))
    return sizes[value.number];
  const auto x = [&](int i) { return size_from(program, value.arguments[i], sizes); };
  if (value.is(Primitive::neg)) return 0 - x(0);
  if (value.is(Primitive::add)) return x(0) + x(1);
  if (value.is(Primitive::sub)) return x(0) - x(1);
  if (value.is(Primitive::mul)) return x(0) * x(1);
  if (value.is(Primitive::min)) return min(x(0), x(1));
  if (value.is(Primitive::max)) return max(x(0), x(1));
  throw NotKnown("a size of its loops is not known");
}

Traced with_values(const Traced& term, const std::function<Id(Id)>& change) {
  using Shared = std::shared_ptr<const Term>;
  std::map<const Term*, Shared> seen;
  const std::function<Shared(const Term&)> rebuild = [&](const Term& part) {
    if (const auto known = seen.find(&part); known != seen.end()) return known->second;
    Term copy = part;
    if (part.primitive == Primitive::load) copy.input = change(part.input);
    for (int i = 0; i < arity(part.primitive); ++i) copy.arguments[i] = rebuild(*part.arguments[i]);
    return seen[&part] = std::make_shared<const Term>(std::move(copy));
  };
  const Traced real(rebuild(term.term()));
  return term.is_complex() ? Traced::complex(real, Traced(rebuild(term.imag().term()))) : real;
}

}  // namespace tenon::detail::loops
