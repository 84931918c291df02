/// Values, the loops around them, and reductions. `accesses.cpp` has the rest of the class.

#include "print/values.hpp"

#include "engine/long_sums.hpp"

namespace tenon::detail::kernels::print {
namespace {

using loops::Value;

std::string literal_text(const Value& literal) {
  const auto number = loops::number_of<std::int64_t>(literal);
  const bool is_plain = literal.lane == DType::i64 && number >= 0;
  return is_plain ? concat(number, "LL") : literal_from(concat(literal.bits, "ULL"), literal.lane);
}

double cost_of(Primitive primitive) {
  using enum Primitive;
  const bool is_slow =
      (primitive >= sqrt && primitive <= erf) || (primitive >= div && primitive <= pow);
  return is_slow ? 10 : 1;
}

}  // namespace

ValuePrinter::ValuePrinter(const loops::Program& program, const LoopKernel& kernel,
                           const std::vector<loops::Lifetime>& lifetimes)
    : p_(program), kernel_(kernel), lifetimes_(lifetimes), is_printed_(program.value_count()) {}

Id ValuePrinter::team_axis_in(const Ids& axes) const {
  const auto found =
      std::ranges::find_if(axes, [&](Id axis) { return kernel_.team_axes.contains(axis); });
  return found != axes.end() ? *found : none;
}

bool ValuePrinter::is_whole(Id axis) const {
  const auto found = kernel_.team_axes.find(axis);
  return found != kernel_.team_axes.end() && found->second.is_whole;
}

bool ValuePrinter::is_loop(Id id) const {
  return p_[id].kind == Value::Kind::reduce && !is_whole(p_[id].arguments[0]);
}

bool ValuePrinter::is_available(Id id) const {
  return std::ranges::all_of(p_.axes_of(id),
                             [&](Id axis) { return is_printed_[axis] || is_whole(axis); });
}

std::string ValuePrinter::element(const std::string& name, Id axis) {
  return axis == none ? name : name + "[e]";
}

std::string ValuePrinter::ref(Id id) const {
  if (p_[id].kind == Value::Kind::literal) return literal_text(p_[id]);
  return element(concat("v", id), team_axis_of(id));
}

void ValuePrinter::declare(DType lane, const std::string& name, Id axis, const std::string& value) {
  if (axis == none) return source.line(lane, " ", name, value.empty() ? "" : " = ", value, ";");
  source.line(lane, " ", name, "[", held(axis), "];");
  if (!value.empty()) each(axis, concat(name, "[e] = ", value));
}

void ValuePrinter::each(Id axis, const std::string& statement) {
  source.line(axis == none ? "" : concat("TENON_EACH(", held(axis), ", 1) "), statement, ";");
}

void ValuePrinter::define(Id axis, const std::string& position) {
  declare(DType::i64, concat("v", axis), team_axis_of(axis), position);
  is_printed_[axis] = true;
}

void ValuePrinter::print_positions(Id axis, const std::string& chunk) {
  const int width = kernel_.team_axes.at(axis).width;
  define(axis, concat(chunk, "(e / ", width, " * ", kernel_.team, " + lane) * ", width, " + e % ",
                      width));
}

/// A loop that can be printed here finds its own invariants. Those of one whose count is computed
/// stay inside its guard, since they might fail.
Ids ValuePrinter::missing_values(const Ids& roots) const {
  std::set<Id> seen;
  Ids missing;
  for (Ids work = roots; !work.empty();) {
    const Id id = work.back();
    work.pop_back();
    if (is_printed_[id] || p_[id].kind == Value::Kind::literal || !seen.insert(id).second) continue;
    if (is_available(id)) missing.push_back(id);
    const Ids& arguments = p_[id].arguments;
    if (is_loop(id) && (is_available(id) || !is_known_to_host(p_, p_.count_of(arguments[0]))))
      continue;
    if (!in_registers.contains(id)) work.insert(work.end(), arguments.begin(), arguments.end());
  }
  std::ranges::sort(missing);
  return missing;
}

void ValuePrinter::compute(const Ids& roots) {
  const Ids missing = missing_values(roots);
  for (const Id id : missing) {
    if (is_printed_[id]) continue;
    if (p_[id].kind != Value::Kind::reduce) {
      print_value(id);
      continue;
    }
    // Reductions over one axis share their loop, unless one must wait for another loop.
    Ids together{id};
    for (const Id other : missing) {
      const auto is_awaited = [&](Id part) {
        return part != other && !is_printed_[part] && is_loop(part) && is_available(part);
      };
      if (other > id && !is_printed_[other] && is_loop(other) &&
          p_[other].arguments[0] == p_[id].arguments[0] &&
          std::ranges::none_of(p_.reached_from(Ids{other}), is_awaited)) {
        together.push_back(other);
      }
    }
    print_reductions(together);
  }
}

void ValuePrinter::print_value(Id id) {
  const Value& value = p_[id];
  const std::string name = concat("v", id);
  const Id axis = team_axis_of(id);
  const auto define_as = [&](const std::string& text) { declare(value.lane, name, axis, text); };
  if (value.kind == Value::Kind::index) return print_positions(id, "");
  if (value.kind == Value::Kind::size) {
    define_as(concat("p.sizes[", value.number, "]"));
  } else if (in_registers.contains(id)) {
    define_as(element(in_registers.at(id), axis));
  } else if (value.kind == Value::Kind::read) {
    define_as("");
    read(id, name);
  } else {
    std::vector<std::string> arguments;
    for (const Id argument : value.arguments) arguments.push_back(ref(argument));
    define_as(value.kind == Value::Kind::cast ? converted(arguments[0], value.through, value.lane)
                                              : applied(value.primitive, arguments));
    charge(cost_of(value.primitive), axis);
  }
  is_printed_[id] = true;
}

int ValuePrinter::chunk_of(Id axis) const {
  return kernel_.team_axes.contains(axis) ? kernel_.team * held(axis) : 1;
}

void ValuePrinter::print_trips(Id axis, const Body& body) {
  const std::string trip = concat("trip", axis);
  const std::string start = concat(trip, " * ", chunk_of(axis));
  source.line("for (i64 ", trip, " = 0; ", start, " < ", ref(p_.count_of(axis)), "; ++", trip,
              ") {");
  if (kernel_.team_axes.contains(axis)) {
    print_positions(axis, start + " + ");
  } else {
    define(axis, trip);
  }
  body();
  source.line("}");
}

/// A scan has too few threads to hide the wait for memory. So it loads the inputs of several steps
/// at once, and waits only once for them all.
void ValuePrinter::print_steps(const Body& body) {
  const Id time = kernel_.stage.time;
  const std::string count = ref(p_.count_of(time));
  const auto each_step = [&](const Body& inside) {
    const std::vector<bool> outside = is_printed_;
    source.line("#pragma unroll");
    source.line("for (int ahead = 0; ahead < ", steps_at_once, "; ++ahead) {");
    source.line("if (first + ahead >= ", count, ") break;");
    define(time, kernel_.stage.backwards ? count + " - 1 - first - ahead" : "first + ahead");
    inside();
    source.line("}");
    is_printed_ = outside;
  };
  const auto early = [](Id read) { return concat("early", read, "[ahead]"); };

  source.line("for (i64 first = 0; first < ", count, "; first += ", steps_at_once, ") {");
  for (const Id read : early_reads)
    declare(p_[read].lane, concat("early", read, "[", steps_at_once, "]"), team_axis_of(read));
  each_step([&] {
    compute(early_reads);
    for (const Id read : early_reads)
      each(team_axis_of(read), element(early(read), team_axis_of(read)) + " = " + ref(read));
  });
  for (const Id read : early_reads) in_registers[read] = early(read);
  each_step(body);
  source.line("}");
}

void ValuePrinter::loop(Id axis, const Ids& roots, const Body& body, const Body& before,
                        const Body& after) {
  const Id count = p_.count_of(axis);
  compute({count});
  const std::vector<bool> outside = is_printed_;
  const bool may_be_empty = !is_known_to_host(p_, count);
  if (may_be_empty) source.line("if (", ref(count), " > 0) {");
  // A loop around this one may have the same axis.
  for (Id id = 0; id < p_.value_count(); ++id) {
    if (is_printed_[id] && p_.depends_on(id, axis)) is_printed_[id] = false;
  }
  compute(roots);
  if (before) before();
  const std::vector<bool> hoisted = is_printed_;

  const double outer_trips = trips_;
  trips_ *= std::ceil(likely_volume(p_, {axis}) / chunk_of(axis));
  charge(2, none);
  if (axis == kernel_.stage.time) {
    print_steps(body);
  } else {
    print_trips(axis, body);
  }
  trips_ = outer_trips;
  is_printed_ = hoisted;
  if (after) after();

  if (may_be_empty) source.line("}");
  for (Id id = 0; id < p_.value_count(); ++id)
    is_printed_[id] = outside[id] || (is_printed_[id] && !may_be_empty);
}

/// See `engine/long_sums.hpp`. Such a sum is carried into a double after each run of terms.
bool ValuePrinter::is_long_sum(Id reduction) const {
  const Id axis = p_[reduction].arguments[0];
  const int sharers = kernel_.team_axes.contains(axis) ? kernel_.team : 1;
  return p_[reduction].primitive == Primitive::add && p_[reduction].lane == DType::f32 &&
         !p_.bounds_of(axis).within(0, static_cast<double>(longest_run * sharers));
}

void ValuePrinter::print_reductions(const Ids& reductions) {
  const Id axis = p_[reductions[0]].arguments[0];
  Ids terms;
  Ids long_sums;
  for (const Id id : reductions) {
    const Value& value = p_[id];
    terms.push_back(value.arguments[1]);
    declare(value.lane, concat("v", id), team_axis_of(id),
            literal_text(loops::identity_of(value.primitive, value.lane)));
    if (!is_long_sum(id)) continue;
    long_sums.push_back(id);
    declare(DType::f64, concat("carried", id), team_axis_of(id), "0");
  }
  const auto carried = [&](Id id) { return element(concat("carried", id), team_axis_of(id)); };

  if (is_whole(axis)) {
    accumulate(reductions[0]);
  } else {
    loop(axis, terms, [&] {
      compute(terms);
      for (const Id id : reductions) accumulate(id);
      if (long_sums.empty()) return;
      const std::int64_t period = longest_run / (kernel_.team_axes.contains(axis) ? held(axis) : 1);
      source.line("if ((trip", axis, " + 1) % ", period, " == 0) {");
      for (const Id id : long_sums)
        each(team_axis_of(id), concat(carried(id), " += ", ref(id), ", ", ref(id), " = 0"));
      source.line("}");
    });
  }
  for (const Id id : long_sums) each(team_axis_of(id), concat(ref(id), " += ", carried(id)));
  for (const Id id : reductions) combine(id);
}

void ValuePrinter::accumulate(Id reduction) {
  const Value& value = p_[reduction];
  const Id axis = value.arguments[0];
  const Id term = value.arguments[1];
  const std::string total = ref(reduction);
  const Ids& factors = p_[term].arguments;
  const bool is_product =
      value.primitive == Primitive::add && is_float(value.lane) && p_[term].is(Primitive::mul);
  const std::string update = concat(
      total, " = ",
      is_product ? concat("op::fma(", ref(factors[0]), ", ", ref(factors[1]), ", ", total, ")")
                 : applied(value.primitive, std::array{total, ref(term)}));
  const bool is_spread = kernel_.team_axes.contains(axis);
  const Id along = is_spread ? axis : team_axis_of(reduction);
  each(along, is_spread ? concat("if (", mask(axis), ") ", update) : update);
  charge(1, along);
}

void ValuePrinter::combine(Id reduction) {
  const Value& value = p_[reduction];
  const Id axis = value.arguments[0];
  if (kernel_.team > 1 && kernel_.team_axes.contains(axis)) {
    const std::string merged = applied(value.primitive, std::array<std::string, 2>{"a", "b"});
    source.line(ref(reduction), " = Lanes::combine(", ref(reduction), ", [](", value.lane, " a, ",
                value.lane, " b) { return ", merged, "; });");
    charge(3 * std::log2(kernel_.team) + (kernel_.team > 32 ? 40 : 0), none);
  }
  if (Value::Use(value.number) == Value::Use::needs_terms)
    source.line("if (", ref(p_.count_of(axis)), " <= 0) fault = {true, 0, Fault::no_terms};");
  is_printed_[reduction] = true;
}

void ValuePrinter::barrier() {
  if (kernel_.team == 1) return;
  source.line("Lanes::barrier();");
  charge(kernel_.team > 32 ? 40 : 10, none);
}

}  // namespace tenon::detail::kernels::print
