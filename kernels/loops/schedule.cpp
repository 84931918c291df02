#include "loops/schedule.hpp"

#include <deque>

#include "engine/long_sums.hpp"
#include "loops/accesses.hpp"
#include "loops/codegen.hpp"
#include "loops/transfer.hpp"
#include "portable/map.hpp"

namespace tenon::detail::loops {
namespace {

using Sink = SegmentTask::Sink;
using Statements = std::vector<Statement>;

/// A scan fetches the rows of its inputs this many steps before it needs them.
constexpr std::int64_t steps_ahead = 2;

/// A value that has been computed. One from a segment gets a buffer only if another needs it.
struct Instance {
  int buffer = -1;
  SegmentTask* maker = nullptr;
};

/// The body of a loop. A value is computed in the outermost that has all its axes.
struct Scope {
  Scope* parent;
  Id axis;
  std::vector<Action> actions{};
  std::map<Id, Instance> instances{};
  /// For the parent, once the loop has ended.
  std::vector<Action> afterwards{};
};

/// Values of one class can share a segment.
struct Class {
  Scope* scope;
  std::vector<int> axes;
  DType lane;

  friend bool operator==(const Class&, const Class&) = default;
};

/// A value on its way to a buffer, and what must follow once it is there.
struct Delivery {
  Class from;
  Sink sink;
  std::vector<Action> then{};
};

class Scheduler {
 public:
  Scheduler(const Program& p, const Stage& stage, Blocking blocking,
            const std::vector<Placement>& placements, const Machines& machines)
      : p_(p),
        stage_(stage),
        placements_(placements),
        machines_(machines),
        s_{std::move(blocking), {}, {}, {}} {
    for (const Id id : p.reached_from(stage.statements)) {
      int& depth = depths_[id];
      for (const Id argument : p[id].arguments) depth = std::max(depth, depths_[argument]);
      if (p[id].kind == Value::Kind::reduce) ++depth;
    }
  }

  Schedule run() && {
    Ids shared = s_.blocking.outer;
    if (stage_.time != none) shared.push_back(stage_.time);
    Scope root{nullptr, none};
    add_shared_loops(root, shared);
    s_.actions = std::move(root.actions);
    for (std::size_t i = 0; i < tasks_.size(); ++i) {
      s_.kept_tiles = std::max(s_.kept_tiles, generate_code(p_, tasks_[i], *s_.segments[i]));
      s_.operands = std::max(s_.operands, static_cast<int>(s_.segments[i]->operands.size()));
    }
    return std::move(s_);
  }

 private:
  const Blocking& blocking() const { return s_.blocking; }

  bool is_open(const Scope& scope, Id axis) const {
    return blocking()[axis].is_whole() || scope.axis == axis ||
           (scope.parent != nullptr && is_open(*scope.parent, axis));
  }

  /// What may fail stays inside a loop that may have no trips.
  Scope& home_of(Id id, Scope& scope) const {
    if (scope.parent == nullptr || p_.depends_on(id, scope.axis)) return scope;
    const bool may_be_skipped = p_.bounds_of(p_.count_of(scope.axis)).low < 1;
    return may_be_skipped && p_.may_fail(id) ? scope : home_of(id, *scope.parent);
  }

  Class class_of(Id id, Scope& scope) const {
    return {&home_of(id, scope), blocking().blocked(p_.axes_of(id)), p_[id].lane};
  }

  int add_buffer(DType lane, const std::vector<int>& axes, bool is_wide = false) {
    Buffer buffer{lane,     axes, std::vector<std::int64_t>(blocking().axes.size()),
                  s_.bytes, 1,    is_wide};
    if (is_wide) buffer.elements = machines_.of(lane).width;
    for (const int axis : axes) {
      buffer.strides[axis] = buffer.elements * size_of(lane);
      buffer.elements = checked_multiply(buffer.elements, blocking().axes[axis].block);
    }
    s_.bytes = checked_add(s_.bytes, round_up(buffer.elements * size_of(lane), alignment));
    s_.buffers.push_back(std::move(buffer));
    return static_cast<int>(s_.buffers.size()) - 1;
  }

  /// Runs `fill(inner)` on the scope that has the axis, which is a new loop unless that is whole.
  template <class F>
  void with_loop(Scope& scope, Id axis, BlockLoop loop, const F& fill) {
    if (blocking()[axis].is_whole()) return fill(scope);
    loop.axis = blocking().number_of(axis);
    loop.backwards = axis == stage_.time && stage_.backwards;
    if (blocking()[axis].extent < 0) loop.count = buffer_of(p_.count_of(axis), scope);
    Scope inner{&scope, axis};
    fill(inner);
    loop.body = std::move(inner.actions);
    scope.actions.emplace_back(std::move(loop));
    std::ranges::move(inner.afterwards, std::back_inserter(scope.actions));
  }

  void add_shared_loops(Scope& scope, std::span<const Id> axes) {
    if (!axes.empty()) {
      return with_loop(scope, axes[0], {.is_outer = true, .body = {}},
                       [&](Scope& inner) { add_shared_loops(inner, axes.subspan(1)); });
    }
    for (const Statements& group : independent_runs(p_, stage_)) {
      reductions_ = p_.reached_from(group);
      std::erase_if(reductions_, [&](Id id) { return p_[id].kind != Value::Kind::reduce; });
      add_statements(scope, group, {});
    }
  }

  /// The deliveries that are given go into the same segments where they can.
  void add_statements(Scope& scope, Statements statements, std::vector<Delivery> deliveries) {
    const auto next_axis = [&](const Statement& each) {
      const auto found =
          std::ranges::find_if(each.axes, [&](Id axis) { return !is_open(scope, axis); });
      return found == each.axes.end() ? none : *found;
    };
    while (!statements.empty()) {
      // Inner loops come first, since they can take along the reductions that the others need.
      const Id axis = next_axis(*std::ranges::max_element(statements, {}, next_axis));
      if (axis == none) break;
      Statements inside;
      int depth = 0;
      std::erase_if(statements, [&](const Statement& each) {
        if (next_axis(each) != axis) return false;
        depth = std::max(depth, depths_.at(each.value) + 1);
        inside.push_back(each);
        return true;
      });
      add_loop(scope, axis, depth, inside);
    }
    for (const Statement& each : statements) deliveries.push_back(delivery_of(each, scope));
    deliver(scope, std::move(deliveries));
  }

  void deliver(Scope& scope, std::vector<Delivery> deliveries) {
    for (auto first = deliveries.begin(); first != deliveries.end();) {
      const Class shared = first->from;
      const auto last = std::stable_partition(
          first, deliveries.end(), [&](const Delivery& each) { return each.from == shared; });
      std::vector<Sink> sinks;
      for (auto each = first; each != last; ++each) sinks.push_back(each->sink);
      add_segment(shared, sinks, {});
      for (; first != last; ++first)
        std::ranges::move(first->then, std::back_inserter(scope.actions));
    }
  }

  Sink sink_of(Id term, Primitive primitive, const Ids& axes, int buffer) const {
    return {term, buffer, primitive,
            primitive == Primitive::add && p_[term].is(Primitive::mul) &&
                p_.axes_of(term).size() == axes.size()};
  }

  /// Returns a delivery that combines `term`, over all of `axes` that the buffer lacks, into it.
  Delivery combining(Id term, Primitive primitive, const Ids& axes, int buffer, Scope& scope) {
    const std::vector<int> all = blocking().blocked(axes);
    const std::vector<int> kept = s_.buffers[buffer].axes;
    Delivery delivery{{&scope, all, p_[term].lane}, sink_of(term, primitive, axes, buffer)};
    if (!all.empty() && (kept.empty() || kept[0] != all[0])) {
      delivery.sink.buffer = add_buffer(p_[term].lane, kept, true);
      delivery.then.emplace_back(Fold{buffer, delivery.sink.buffer, primitive});
    }
    return delivery;
  }

  /// What must come before a delivery that combines.
  Fill reset_for(const Sink& sink) const {
    return {sink.buffer,
            identity_of(sink.combination.value_or(Primitive::add), p_[sink.value].lane).bits};
  }

  Delivery delivery_of(const Statement& statement, Scope& scope) {
    const DType lane = p_[statement.value].lane;
    const std::vector<int> all = blocking().blocked(statement.axes);
    const std::vector<int> kept = blocking().blocked(p_.axes_of(statement.place));
    const int buffer = add_buffer(lane, kept);
    Transfer write = transfer(statement.adds ? Transfer::Kind::add : Transfer::Kind::set,
                              statement.place, buffer, scope);

    const bool has_lanes = all.empty() || (!kept.empty() && kept[0] == all[0]);
    Delivery delivery{{&scope, all, lane}, {statement.value, buffer}};
    if (has_lanes && try_to_point(write, statement.place, scope)) {
      if (statement.adds)
        delivery.sink = sink_of(statement.value, Primitive::add, statement.axes, buffer);
      return delivery;
    }
    Scope* outermost = statement.adds ? outermost_loop_without(statement.place, scope) : nullptr;
    const bool combines = kept != all || outermost != nullptr;
    if (combines)
      delivery = combining(statement.value, Primitive::add, statement.axes, buffer, scope);
    delivery.then.emplace_back(std::move(write));
    if (outermost != nullptr) {
      write_seldom(delivery, kept, *outermost);
    } else if (combines) {
      scope.actions.emplace_back(reset_for(delivery.sink));
    }
    return delivery;
  }

  /// Of the loops around the scope, the outermost in which additions to a place can pile up.
  Scope* outermost_loop_without(Id place, Scope& scope) const {
    if (scope.parent == nullptr || p_.depends_on(place, scope.axis) ||
        blocking()[scope.axis].extent < 0 || arrays_read_.contains(p_.array_of(place))) {
      return nullptr;
    }
    Scope* outer = outermost_loop_without(place, *scope.parent);
    return outer != nullptr ? outer : &scope;
  }

  /// The sums stay in their buffer during the loop, but for as many terms as they are accurate for.
  void write_seldom(Delivery& delivery, const std::vector<int>& kept, Scope& loop) {
    std::int64_t terms = 1;
    for (const int axis : delivery.from.axes) {
      const std::int64_t apart =
          axis == delivery.from.axes[0] ? machines_.of(delivery.from.lane).width : 1;
      if (!contains(kept, axis)) terms *= ceil_div(blocking().axes[axis].block, apart);
    }
    const int counter = add_buffer(DType::i64, {});
    loop.parent->actions.insert(loop.parent->actions.end(),
                                {reset_for(delivery.sink), Fill{counter, 0}});
    std::ranges::copy(delivery.then, std::back_inserter(loop.afterwards));
    delivery.then.emplace_back(reset_for(delivery.sink));
    delivery.then = {Periodically{counter, longest_run / terms, std::move(delivery.then)}};
  }

  /// Makes the transfer's buffer the array itself, if it can always be that.
  bool try_to_point(const Transfer& transfer, Id access, Scope& scope) {
    if (transfer.strides_in_place.empty()) return false;
    Point point{transfer.buffer, transfer.array};
    for (int i = 0; const Transfer::Position& position : transfer.positions) {
      const bool is_ring = i == 0 && placements_[transfer.array].is_ring;
      if (position.computed >= 0 || (!is_ring && !p_.is_in_range(access, i))) return false;
      if (is_ring && !position.terms.empty()) {
        point.ring_stride = (position.size - 1) * position.stride;
        point.turn = position.constant;
        point.time = position.terms[0].first;
      } else {
        point.offset +=
            (is_ring ? position.constant % position.size : position.constant) * position.stride;
        for (const auto& [axis, coefficient] : position.terms) {
          if (point.steps.size() == point.steps.capacity()) return false;
          if (!blocking().axes[axis].is_whole())
            point.steps.push_back({axis, coefficient * position.stride});
        }
      }
      ++i;
    }
    Buffer& buffer = s_.buffers[transfer.buffer];
    buffer.strides = transfer.strides_in_place;
    scope.actions.emplace_back(prefetching(point, buffer));
    return true;
  }

  Point prefetching(Point point, const Buffer& buffer) const {
    for (const auto& [axis, step] : point.steps) {
      if (blocking().axes[axis].id != stage_.time || buffer.axes.size() > 1) continue;
      point.ahead = (stage_.backwards ? -steps_ahead : steps_ahead) * step;
      point.bytes_ahead = buffer.elements * size_of(buffer.lane);
    }
    return point;
  }

  /// One loop serves the statements, and all reductions of this depth that belong in the scope.
  /// Those do not need each other.
  void add_loop(Scope& scope, Id axis, int depth, const Statements& statements) {
    Ids reductions = reductions_;
    std::erase_if(reductions, [&](Id id) {
      const auto is_ready = [&](Id other) { return is_open(scope, other); };
      return p_[id].arguments[0] != axis || depths_.at(id) != depth ||
             &home_of(id, scope) != &scope || scope.instances.contains(id) ||
             !std::ranges::all_of(p_.axes_of(id), is_ready);
    });
    const auto needs_terms = [&](Id id) {
      return Value::Use(p_[id].number) == Value::Use::needs_terms;
    };
    std::vector<Action> afterwards;
    const auto fill = [&](Scope& inner) {
      std::vector<Delivery> deliveries;
      for (const Id id : reductions)
        deliveries.push_back(start_reduction(id, scope, inner, afterwards));
      add_statements(inner, statements, std::move(deliveries));
    };
    with_loop(scope, axis,
              {.needs_trips = std::ranges::any_of(reductions, needs_terms), .body = {}}, fill);
    std::ranges::move(afterwards, std::back_inserter(scope.actions));
  }

  Delivery start_reduction(Id id, Scope& scope, Scope& inner, std::vector<Action>& afterwards) {
    const Value& value = p_[id];
    const Id axis = value.arguments[0];
    Ids axes = p_.axes_of(id);
    const std::vector<int> kept = blocking().blocked(axes);
    axes.push_back(axis);
    const int result = add_buffer(value.lane, kept);
    scope.instances[id].buffer = result;

    const std::int64_t extent = blocking()[axis].extent;
    const bool is_long = value.lane == DType::f32 && value.primitive == Primitive::add &&
                         !blocking()[axis].is_whole() && (extent < 0 || extent > longest_run);
    Delivery delivery = combining(value.arguments[1], value.primitive, axes, result, inner);
    (is_long ? inner : scope).actions.emplace_back(reset_for(delivery.sink));
    if (is_long) {
      const int totals = add_buffer(DType::f64, kept);
      scope.actions.emplace_back(Fill{totals, 0});
      delivery.then.emplace_back(Carry{totals, result});
      afterwards.emplace_back(
          Convert{result, totals, kernels::find_conversion(DType::f64, DType::f32), nullptr});
    } else {
      std::ranges::move(std::exchange(delivery.then, {}), std::back_inserter(afterwards));
    }
    return delivery;
  }

  Transfer transfer(Transfer::Kind kind, Id access, int buffer, Scope& scope) {
    const Placement& placement = placements_[p_.array_of(access)];
    const Operand& array = placement.operand;
    Transfer result{kind, p_.array_of(access), array.dtype, buffer};
    for (int i = 0; i < array.shape.size(); ++i) {
      const Affine line = p_.affine(p_[access].arguments[i]);
      Transfer::Position position{
          array.shape[i], array.strides[i] * size_of(array.dtype),
          i == 0 && placement.is_ring ? Boundary::wrap : p_[access].boundaries[i], line.constant};
      for (const auto& [axis, coefficient] : line.coefficients)
        position.terms.emplace_back(blocking().number_of(axis), coefficient);
      if (line.rest != none) position.computed = buffer_of(line.rest, scope);
      result.positions.push_back(std::move(position));
    }
    complete_transfer(result, s_.buffers);
    return result;
  }

  /// Computes the value if it has not been.
  int buffer_of(Id id, Scope& scope) {
    Scope& home = home_of(id, scope);
    if (!home.instances.contains(id)) compute(id, home);
    Instance& instance = home.instances.at(id);
    if (instance.buffer < 0) {
      instance.buffer = add_buffer(p_[id].lane, class_of(id, home).axes);
      instance.maker->sinks.push_back({id, instance.buffer});
    }
    return instance.buffer;
  }

  void compute(Id id, Scope& home) {
    const Value& value = p_[id];
    if (value.kind == Value::Kind::arithmetic) return add_segment(class_of(id, home), {}, {id});
    if (value.kind == Value::Kind::reduce)
      return add_loop(home, value.arguments[0], depths_.at(id), {});
    const int buffer = add_buffer(value.lane, class_of(id, home).axes);
    if (value.kind == Value::Kind::read) {
      Transfer read = transfer(Transfer::Kind::read, id, buffer, home);
      if (!try_to_point(read, id, home)) home.actions.emplace_back(std::move(read));
    } else if (value.kind == Value::Kind::cast) {
      const DType from = p_[value.arguments[0]].lane;
      const bool narrows = value.through != from && value.through != value.lane;
      const Convert convert{
          buffer, buffer_of(value.arguments[0], home),
          kernels::find_conversion(from, narrows ? value.through : value.lane),
          narrows ? kernels::find_conversion(value.through, value.lane) : nullptr};
      home.actions.emplace_back(convert);
    } else if (value.kind == Value::Kind::index) {
      home.actions.emplace_back(Enumerate{buffer, blocking().number_of(id)});
    } else {
      home.actions.emplace_back(Fill{buffer, value.bits});
    }
    home.instances[id].buffer = buffer;
  }

  /// Sorts what `id` needs into the members of a segment of this class, and what it must be given.
  void collect(Id id, const Class& own, std::set<Id>& members, std::set<Id>& given) const {
    if (members.contains(id)) return;
    if (p_[id].kind != Value::Kind::arithmetic || class_of(id, *own.scope) != own ||
        own.scope->instances.contains(id)) {
      given.insert(id);
      return;
    }
    members.insert(id);
    for (const Id operand : operands_of(p_, id)) collect(operand, own, members, given);
  }

  void add_segment(const Class& own, const std::vector<Sink>& sinks, Ids roots) {
    for (const Sink& sink : sinks) {
      const Ids needs = sink.needs(p_);
      roots.insert(roots.end(), needs.begin(), needs.end());
    }
    std::set<Id> members;
    std::set<Id> given;
    // What it is given may need some of its members, which are then given too.
    for (const bool is_final : {false, true}) {
      members.clear();
      given.clear();
      for (const Id id : roots) collect(id, own, members, given);
      if (!is_final) provide(given, *own.scope);
    }
    if (members.empty() && sinks.empty()) return;

    SegmentTask& task = tasks_.emplace_back(SegmentTask{sinks});
    s_.segments.push_back(std::make_unique<Segment>(Segment{own.lane, rows_second(own.axes)}));
    own.scope->actions.emplace_back(s_.segments.back().get());
    for (const Id id : given) task.given[id] = buffer_of(id, *own.scope);
    for (const Id id : members) own.scope->instances[id].maker = &task;
  }

  /// Computes the values, and those of one class together.
  void provide(const std::set<Id>& values, Scope& scope) {
    for (const Id id : values) {
      if (home_of(id, scope).instances.contains(id)) continue;
      const Class own = class_of(id, scope);
      Ids together;
      std::ranges::copy_if(values, std::back_inserter(together), [&](Id other) {
        return p_[other].kind == Value::Kind::arithmetic && class_of(other, scope) == own;
      });
      contains(together, id) ? add_segment(own, {}, together) : compute(id, *own.scope);
    }
  }

  /// The longest axis after the lanes becomes the rows.
  std::vector<int> rows_second(std::vector<int> axes) const {
    if (axes.size() > 2) {
      std::ranges::stable_sort(axes.begin() + 1, axes.end(), std::greater{},
                               [&](int axis) { return blocking().axes[axis].block; });
    }
    return axes;
  }

  const Program& p_;
  const Stage& stage_;
  const std::vector<Placement>& placements_;
  const Machines& machines_;
  Schedule s_;
  /// For each of the segments.
  std::deque<SegmentTask> tasks_;
  /// The longest chain of reductions that a value needs, with itself.
  std::map<Id, int> depths_;
  std::set<int> arrays_read_ = p_.arrays_read(stage_);
  /// Those that the current statements need.
  Ids reductions_;
};

}  // namespace

Schedule schedule_stage(const Program& program, const Stage& stage, Blocking blocking,
                        const std::vector<Placement>& placements, const Machines& machines) {
  return Scheduler(program, stage, std::move(blocking), placements, machines).run();
}

}  // namespace tenon::detail::loops
