/// The small arrays of an indexed body.

#include "op/term.hpp"
#include "ops/loops/trace.hpp"

namespace tenon {
namespace detail {
namespace loops {

Traced Trace::element_of(const TracedArray& array, std::span<const Id> position) {
  Traced result = array.element();
  for (std::size_t i = 0; i < position.size(); ++i) {
    const Id axis = array.axes()[i].term().input;
    result = with_values(result, [&](Id id) { return program.substitute(id, axis, position[i]); });
  }
  return result;
}

Traced Trace::aligned(const TracedArray& array, const std::vector<Traced>& axes) {
  if (array.axes().empty()) return array.element();
  require(array.axes().size() == axes.size(), "an array of ", array.axes().size(),
          " axes stands where one of ", axes.size(), " is needed");
  Ids position;
  for (const Traced& own : array.axes()) {
    position.push_back(axes[position.size()].term().input);
    require_equal(program.count_of(own.term().input), program.count_of(position.back()),
                  "the sizes of arrays");
  }
  return element_of(array, position);
}

Id Trace::checked(Id position, Id count) {
  Program& p = program;
  const bool counts_alike = p[position].kind == Value::Kind::index && p.count_of(position) == count;
  if (counts_alike || p.bounds_of(position).within(0, p.bounds_of(count).low - 1)) return position;
  if (p.integer_of(position) && p.bounds_of(position).within(-p.bounds_of(count).low, -1))
    return p.apply(Primitive::add, {position, count});
  // The engine checks reads, so the position is looked up in a table of all positions.
  require(p.is_fixed(count),
          "an array whose size is computed can only be subscripted by a loop of that size");
  const int table = p.add_array({"array", DType::i64, {count}});
  const Id axis = p.new_axis(count);
  p.stages.insert(p.stages.begin(), Stage{{{p.read(table, {axis}), axis, false, {axis}}}});
  return p.read(table, {position});
}

}  // namespace loops

Traced TracedArray::extent(int axis) const {
  const loops::Program& p = loops::Trace::current().program;
  const Traced& own = axes_[Shape::of_rank(static_cast<int>(axes_.size())).axis(axis)];
  return loops::traced(p, p.count_of(own.term().input), DType::i64);
}

Traced TracedArray::at(std::span<const Traced> position) const {
  require(position.size() == axes_.size(), "it indexes an array of ", axes_.size(), " axes with ",
          position.size(), " indices");
  loops::Trace& trace = loops::Trace::current();
  loops::Ids ids;
  for (std::size_t i = 0; i < axes_.size(); ++i)
    ids.push_back(trace.checked(trace.position_of(position[i]),
                                trace.program.count_of(axes_[i].term().input)));
  return trace.element_of(*this, ids);
}

TracedArray TracedArray::row(const Traced& position) const {
  return math::array(extent(-1), [&](const Traced& column) { return (*this)(position, column); });
}

TracedArray TracedArray::record(Primitive p, const TracedArray& a, const TracedArray& b) {
  const std::vector<Traced>& axes = (a.axes_.empty() ? b : a).axes_;
  return {axes, Traced::record(p, a.element_, loops::Trace::current().aligned(b, axes))};
}

TracedArray TracedArray::where(const TracedArray& condition, const TracedArray& a,
                               const TracedArray& b) {
  loops::Trace& trace = loops::Trace::current();
  const TracedArray& arm = a.axes_.empty() ? b : a;
  const std::vector<Traced>& axes = (condition.axes_.empty() ? arm : condition).axes_;
  return {axes, Traced::where(condition.element_, trace.aligned(a, axes), trace.aligned(b, axes))};
}

// The loops of these are new ones, since an array's own axes may be in use around them.

Traced reduction(Aggregate kind, const TracedArray& terms) {
  return reduction(kind, terms.extent(0), terms);
}

}  // namespace detail

math::Scalar math::sum(const Array& terms) {
  std::vector<detail::TracedLoop> loops;
  std::vector<Scalar> position;
  for (int axis = 0; axis < std::ssize(terms.axes()); ++axis)
    position.push_back(loops.emplace_back(terms.extent(axis)).index);
  Scalar total = detail::loops::Trace::current().aligned(terms, position);
  for (; !loops.empty(); loops.pop_back())
    total = detail::trace_reduction(detail::Aggregate::sum, loops.back(), {total})[0].element();
  return total;
}

math::Array math::outer(const Array& a, const Array& b) {
  return array(a.extent(0), b.extent(0),
               [&](const Scalar& i, const Scalar& j) { return a(i) * b(j); });
}

math::Array math::matmul(const Array& a, const Array& b) {
  const auto column = [&](const Scalar& j) {
    return array(b.extent(0), [&](const Scalar& k) { return b(k, j); });
  };
  if (b.axes().size() == 1)
    return array(a.extent(0), [&](const Scalar& i) { return dot(a.row(i), b); });
  if (a.axes().size() == 1)
    return array(b.extent(1), [&](const Scalar& j) { return dot(a, column(j)); });
  return array(a.extent(0), b.extent(1),
               [&](const Scalar& i, const Scalar& j) { return dot(a.row(i), column(j)); });
}

}  // namespace tenon
