/// The reads, additions and reductions of an indexed body.

#include "ops/loops/trace.hpp"

#include "op/term.hpp"
#include "ops/loops/loops.hpp"

namespace tenon::detail {
namespace loops {
namespace {

constinit thread_local Trace* current_trace = nullptr;

/// An axis that the body names, as counted with those that it does not see.
int axis_of(const Trace& trace, int port, int axis) {
  const Trace::Port& own = trace.ports[port];
  const int hidden = own.has_leading ? static_cast<int>(trace.leading.size()) : 0;
  return hidden + own.shape.slice(hidden, own.shape.rank()).axis(axis);
}

Id extreme_position(Program& p, Primitive extreme, Id axis, Id term) {
  using enum Primitive;
  const Id best = p.reduce(extreme, axis, term, Value::Use::compared);
  const Id is_number = p.apply(equal, {term, term});
  const Id is_best = p.apply(less_equal, {is_number, p.apply(equal, {term, best})});
  const Id candidate = p.apply(where, {p.cast(is_best, DType::i64), axis, p.count_of(axis)});
  return p.reduce(min, axis, candidate, Value::Use::needs_terms);
}

Traced aggregate(Trace& trace, Aggregate kind, const TracedLoop& loop, const Traced& term) {
  using enum Aggregate;
  if (term.is_complex()) {
    require(kind == sum, "of the reductions, only sum, product and fold take complex values");
    return Traced::complex(aggregate(trace, sum, loop, term.real()),
                           aggregate(trace, sum, loop, term.imag()));
  }
  Program& p = trace.program;
  const Id axis = loop.index.term().input;
  if (kind == log_sum_exp) {
    const Traced real = is_float(trace.lane_of(term)) ? term : term.cast(DType::f64);
    const Id largest = trace.value_of(aggregate(trace, maximum, loop, real));
    const Traced most = traced(p, p.add({Value::Kind::frozen, p[largest].lane, {largest}}));
    const Traced shift = math::where(math::abs(most) < HUGE_VAL, most, 0);
    const Traced total = aggregate(trace, sum, loop, math::exp(real - shift));
    // If no term counts, none gets a gradient.
    return math::where(total == 0, -HUGE_VAL, shift + math::log(total));
  }
  const Id value = trace.value_of(term);
  if (kind == sum) return traced(p, p.reduce(Primitive::add, axis, value));
  const Primitive extreme = kind == minimum || kind == argmin ? Primitive::min : Primitive::max;
  if (kind == minimum || kind == maximum) return traced(p, p.reduce(extreme, axis, value));
  const Id first = extreme_position(p, extreme, axis, value);
  return with_values(loop.position, [&](Id id) { return id == axis ? first : id; });
}

}  // namespace

Id first_extreme(Program& program, Id reduce) {
  const Value& value = program[reduce];
  Value position =
      program[extreme_position(program, value.primitive, value.arguments[0], value.arguments[1])];
  position.number = static_cast<int>(Value::Use::plain);
  return program.add(position);
}

Trace::Trace() : outer_(std::exchange(current_trace, this)) {}
Trace::~Trace() { current_trace = outer_; }

Trace& Trace::current() {
  require(current_trace != nullptr,
          "reductions, scans and arrays belong in element() or scatter()");
  return *current_trace;
}

void Trace::require_equal(Id a, Id b, std::string_view what) const {
  if (a == b) return;
  require(program.is_fixed(a) && program.is_fixed(b), what, " must be equal");
  const Size first = size_from(program, a, sizes);
  const Size second = size_from(program, b, sizes);
  require(first == second, what, " must be equal, but are ", first, " and ", second);
}

DType Trace::lane_of(const Traced& real) const {
  return real.term().lane().value_or(is_real_valued(real.term()) ? default_real : DType::i64);
}

Id Trace::position_of(const Traced& position) {
  require(!position.is_complex() && !is_real_valued(position.term()),
          "an index must be an integer: math::floor_index makes one of a real");
  return add_term(program, position, DType::i64);
}

Ids Trace::places(const Port& port, std::span<const Traced> position,
                  const Boundaries& boundaries) {
  Ids ids = port.has_leading ? leading : Ids();
  const std::string name = program.arrays[port.array].name;
  require(std::ssize(ids) + std::ssize(position) == port.shape.rank(), "it indexes ", name,
          ", which has ", port.shape.rank() - std::ssize(ids), " axes, with ", position.size(),
          " indices");
  for (const Traced& each : position) ids.push_back(position_of(each));
  Ids reads{program.read(port.array, ids, boundaries)};
  if (port.is_complex) reads.push_back(program.read(port.array + 1, ids, boundaries));
  return reads;
}

Traced Trace::read(const Ids& places) {
  const auto part = [&](Id id) {
    return traced(program, id, program.arrays[program.array_of(id)].dtype);
  };
  return places.size() == 1 ? part(places[0]) : Traced::complex(part(places[0]), part(places[1]));
}

void Trace::write(std::vector<Statement>& to, const Ids& places, const Traced& value, bool adds,
                  const Ids& axes) {
  for (const Id place : places) {
    const DType dtype = program.arrays[program.array_of(place)].dtype;
    const Traced part = places.size() == 1   ? value
                        : place == places[0] ? value.real()
                                             : value.imag();
    const Id term =
        add_term(program, part.cast(adds ? compute_type(dtype) : dtype), compute_type(dtype));
    for (const Id axis : program.axes_of(program.apply(Primitive::add, {place, term})))
      require(contains(axes, axis),
              "the position of a reduction or an array is used outside its lambda");
    to.push_back({place, term, adds, axes});
  }
}

}  // namespace loops

using loops::Id;
using loops::Trace;

Traced TracedPort::extent(int axis) const {
  Trace& trace = Trace::current();
  const Id size =
      trace.program.arrays[trace.ports[port_].array].shape[loops::axis_of(trace, port_, axis)];
  return loops::traced(trace.program, size, DType::i64);
}

std::int64_t TracedPort::size(int axis) const {
  const Trace& trace = Trace::current();
  return trace.ports[port_].shape[loops::axis_of(trace, port_, axis)].size();
}

Traced TracedPort::read(std::span<const Traced> position) const {
  Trace& trace = Trace::current();
  return trace.read(trace.places(trace.ports[port_], position, boundaries_));
}

TracedArray TracedPort::read_row(std::span<const Traced> position) const {
  return math::array(extent(-1), [&](const Traced& last) {
    std::vector<Traced> whole(position.begin(), position.end());
    whole.push_back(last);
    return read(whole);
  });
}

void TracedPort::add(std::vector<Traced> position, const TracedArray& term, bool is_row) const {
  Trace& trace = Trace::current();
  require(trace.expression_depth == 0,
          "only math::for_each can loop around an addition to an output");
  loops::Ids axes = trace.open_loops;
  std::vector<Traced> along;
  if (is_row) {
    along = {position.emplace_back(TracedLoop(extent(-1)).index)};
    axes.push_back(along[0].term().input);
  }
  Boundaries rules = boundaries_;
  rules.resize(trace.ports[port_].shape.rank());
  // What lands before the start is a mistake far more often than it is meant for the end.
  std::ranges::replace(rules, Boundary::checked, Boundary::strict);
  trace.write(trace.results, trace.places(trace.ports[port_], position, rules),
              trace.aligned(term, along), true, axes);
}

void TracedPort::set_boundary(Boundary boundary, std::initializer_list<int> axes) {
  const Trace& trace = Trace::current();
  boundaries_.resize(trace.ports[port_].shape.rank());
  if (axes.size() == 0) std::ranges::fill(boundaries_, boundary);
  for (const int axis : axes) boundaries_[loops::axis_of(trace, port_, axis)] = boundary;
}

InsideExpression::InsideExpression() { ++Trace::current().expression_depth; }
InsideExpression::~InsideExpression() { --loops::current_trace->expression_depth; }

TracedLoop::TracedLoop(const math::Range& range) {
  Trace& trace = Trace::current();
  loops::Program& p = trace.program;
  const Id begin = trace.position_of(range.begin);
  Id count = p.apply(Primitive::sub, {trace.position_of(range.end), begin});
  if (p[count].kind != loops::Value::Kind::size && p.bounds_of(count).low < 0)
    count = p.apply(Primitive::max, {count, p.integer(0)});
  index = loops::traced(p, p.new_axis(count));
  position = p.is_literal(begin, 0) ? index : loops::traced(p, begin) + index;
}

Arrays trace_reduction(Aggregate kind, const TracedLoop& loop, const Arrays& terms) {
  Arrays results;
  for (const TracedArray& term : terms)
    results.emplace_back(term.axes(),
                         loops::aggregate(Trace::current(), kind, loop, term.element()));
  return results;
}

void trace_for_each(const TracedLoop& loop, const std::function<void()>& body) {
  Trace& trace = Trace::current();
  require(trace.scatters && trace.expression_depth == 0,
          "math::for_each only adds to the outputs of scatter(): use math::sum or math::fold for a "
          "value");
  trace.open_loops.push_back(loop.index.term().input);
  body();
  trace.open_loops.pop_back();
}

}  // namespace tenon::detail
