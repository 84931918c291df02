#include "loops/optimise.hpp"

#include <set>

namespace tenon::detail::loops {
namespace {

/// Unrolling stops once the program has this many values.
constexpr int unrolling_budget = 2048;
constexpr double least_batch_work = 1 << 20;

/// An empty loop computes nothing, not even what could be hoisted out of it and might fail.
void drop_empty_loops(Program& p) {
  p.rewrite([&](Id id) {
    const Value& value = p[id];
    if (value.kind == Value::Kind::frozen) return value.arguments[0];
    const bool is_empty = value.kind == Value::Kind::reduce &&
                          p.volume({value.arguments[0]}) == 0 &&
                          Value::Use(value.number) != Value::Use::needs_terms;
    return is_empty ? p.add(identity_of(value.primitive, value.lane)) : id;
  });
  for (Stage& stage : p.stages) {
    std::erase_if(stage.statements, [&](const Statement& s) { return p.volume(s.axes) == 0; });
  }
  p.prune();
}

/// `x((i + 1) % n)` on an axis of size n reads what `x.wrapped()(i + 1)` does, and that is faster.
Id as_wrapped(Program& p, Id id) {
  Value read = p[id];
  for (std::size_t axis = 0; axis < read.boundaries.size(); ++axis) {
    const Value& position = p[read.arguments[axis]];
    if (read.boundaries[axis] == Boundary::checked && position.is(Primitive::rem) &&
        position.arguments[1] == p.arrays[read.number].shape[axis]) {
      read.arguments[axis] = position.arguments[0];
      read.boundaries[axis] = Boundary::wrap;
    }
  }
  return p.add(read);
}

/// `x - 4 u` as `x + -4 u`, which is one operation of the machine.
Id as_added_product(Program& p, Id id) {
  if (!p[id].is(Primitive::sub) || !p[p[id].arguments[1]].is(Primitive::mul)) return id;
  const Ids& factors = p[p[id].arguments[1]].arguments;
  for (const int side : {0, 1}) {
    if (p.axes_of(factors[side]).size() == p.axes_of(id).size()) continue;
    const Id product =
        p.apply(Primitive::mul, {p.apply(Primitive::neg, {factors[side]}), factors[1 - side]});
    return p.apply(Primitive::add, {p[id].arguments[0], product});
  }
  return id;
}

/// Gives some reductions a stage and an array of their own.
class Outliner {
 public:
  Outliner(Program& p, Processor processor) : p_(p), processor_(processor) {
    for (int array = 0; array < std::ssize(p.arrays); ++array) {
      if (p.arrays[array].role != Array::Role::local)
        largest_ = std::max(largest_, p.elements(array));
    }
  }

  void run() {
    for (Stage& stage : std::exchange(p_.stages, {})) add(std::move(stage));
  }

 private:
  /// Axes up to this long are usually held whole, so nothing is repeated along them.
  static constexpr double short_axis = 64;

  /// Values with the loops around them, from the outermost.
  using Visits = std::set<std::pair<Id, Ids>>;

  void add(Stage stage) {
    Visits visits;
    for (const Statement& each : stage.statements) visit(each.value, each.axes, visits);
    std::set<Id> chosen;
    for (const auto& [id, nest] : visits) {
      const bool gains =
          p_[id].kind == Value::Kind::reduce && (is_repeated(id, nest) || is_lonely_sum(id));
      if (gains && can_leave(stage, id)) chosen.insert(id);
    }
    // Inner ones come first, so each is stored once however many others need it.
    p_.rewrite(stage, [&](Id old, Id id) {
      return chosen.contains(old) && p_[id].kind == Value::Kind::reduce ? outline(id) : id;
    });
    p_.stages.push_back(std::move(stage));
  }

  void visit(Id id, Ids nest, Visits& visits) const {
    while (!nest.empty() && !p_.depends_on(id, nest.back())) nest.pop_back();
    // Of the loops that it does not depend on, only whether there is a long one matters.
    const auto is_idle = [&](Id axis) { return axis == none || !p_.depends_on(id, axis); };
    std::erase_if(nest, [&](Id axis) { return axis != none && p_.volume({axis}) <= short_axis; });
    std::ranges::replace_if(nest, is_idle, none);
    nest.erase(std::unique(nest.begin(), nest.end()), nest.end());
    if (!visits.emplace(id, nest).second) return;
    if (p_[id].kind == Value::Kind::reduce) nest.push_back(p_[id].arguments[0]);
    for (const Id argument : p_[id].arguments) visit(argument, nest, visits);
  }

  /// It would be computed again in each trip of an outer loop, as a column's sum is for each row.
  /// It is stored only if it is no larger than a port, so never as all pairs of two sets.
  bool is_repeated(Id reduce, const Ids& nest) const {
    const auto idle = std::ranges::find(nest, none);
    return nest.end() - idle > 1 && p_.volume(p_.axes_of(reduce)) <= largest_;
  }

  /// It has too few results to share among threads, so they must share its terms. A GPU has its own
  /// way of doing that.
  bool is_lonely_sum(Id reduce) const {
    const Id axis = p_[reduce].arguments[0];
    return processor_ == Processor::cpu && p_[reduce].primitive == Primitive::add &&
           p_.volume(p_.axes_of(reduce)) <= 32 && p_.is_fixed(p_.count_of(axis)) &&
           p_.volume({axis}) >= 1024;
  }

  bool can_leave(const Stage& stage, Id reduce) const {
    const auto is_fixed = [&](Id axis) { return p_.is_fixed(p_.count_of(axis)); };
    const auto is_written_here = [&](Id id) {
      const auto writes_it = [&](const Statement& s) {
        return p_.array_of(s.place) == p_[id].number;
      };
      return p_[id].kind == Value::Kind::read && std::ranges::any_of(stage.statements, writes_it);
    };
    return Value::Use(p_[reduce].number) != Value::Use::compared &&
           std::ranges::all_of(p_.axes_of(reduce), is_fixed) &&
           std::ranges::none_of(p_.reached_from(Ids{reduce}), is_written_here);
  }

  /// Returns the read that takes its place.
  Id outline(Id reduce) {
    Ids axes = p_.axes_of(reduce);
    Ids shape;
    for (const Id axis : axes) shape.push_back(p_.count_of(axis));
    const Id place = p_.read(p_.add_array({"a sum", p_[reduce].lane, shape}), axes);
    if (is_lonely_sum(reduce)) {
      axes.insert(axes.begin(), p_[reduce].arguments[0]);
      add({{{place, p_[reduce].arguments[1], true, axes}}});
    } else {
      add({{{place, reduce, false, axes}}});
    }
    return place;
  }

  Program& p_;
  Processor processor_;
  double largest_ = 0;
};

bool is_short(const Program& p, Id axis) {
  const double count = p.volume({axis});
  return count >= 1 && count <= longest_unrolled && p.value_count() < unrolling_budget;
}

/// Whether the positions of an axis gain by being one thread's: if they share arithmetic within a
/// reduction, as the parts of a force do, or are parts of a scan's state that meet.
bool shares_work(const Program& p, const Stage& stage, Id axis) {
  const Ids& loops = stage.statements[0].axes;
  const auto is_shared = [&](Id id) {
    if (p.depends_on(id, axis)) return false;
    const auto writes_it = [&](const Statement& s) { return p.array_of(s.place) == p[id].number; };
    if (p[id].kind == Value::Kind::read) return std::ranges::any_of(stage.statements, writes_it);
    const auto is_inner = [&](Id own) { return !contains(loops, own); };
    return p[id].kind == Value::Kind::arithmetic && is_float(p[id].lane) &&
           std::ranges::any_of(p.axes_of(id), is_inner);
  };
  return std::ranges::any_of(p.reached_from(stage.statements), is_shared);
}

void unroll_statements(Program& p, Stage& stage, Processor processor) {
  // The axes are chosen once, so that statements which share a loop still do.
  std::set<Id> axes;
  for (const Statement& each : stage.statements) axes.insert(each.axes.begin(), each.axes.end());
  for (const Id axis : axes) {
    const auto is_count_fixed = [&](Id other) { return !p.depends_on(p.count_of(other), axis); };
    // Scans of a few heads are better one after another, or on several threads, than side by side.
    const bool is_batch = stage.time != none && axis == stage.statements[0].axes[0] &&
                          p.work(stage.statements) > least_batch_work;
    if (axis == stage.time || is_batch || !is_short(p, axis) ||
        !std::ranges::all_of(axes, is_count_fixed) || stage.statements.size() > 64 ||
        (processor == Processor::gpu && !shares_work(p, stage, axis))) {
      continue;
    }
    for (Statement each : std::exchange(stage.statements, {})) {
      const bool has_axis = std::erase(each.axes, axis) > 0;
      for (int i = 0; i < (has_axis ? p.volume({axis}) : 1); ++i) {
        stage.statements.push_back({p.substitute(each.place, axis, p.integer(i)),
                                    p.substitute(each.value, axis, p.integer(i)), each.adds,
                                    each.axes});
      }
    }
  }
}

Id unrolled_reduction(Program& p, Id id) {
  const Value& value = p[id];
  if (value.kind != Value::Kind::reduce || !is_short(p, value.arguments[0])) return id;
  const Id axis = value.arguments[0];
  Id total = p.substitute(value.arguments[1], axis, p.integer(0));
  for (int i = 1; i < p.volume({axis}); ++i)
    total = p.apply(value.primitive, {total, p.substitute(value.arguments[1], axis, p.integer(i))});
  return total;
}

/// Vectors of reals are faster than those of 64-bit integers, and hold small ones exactly. So a
/// mask such as `i == j` is computed in the lane that uses it.
class Narrowing {
 public:
  explicit Narrowing(Program& p) : p_(p) {}

  Id operator()(Id id) {
    const Value& value = p_[id];
    if (value.kind == Value::Kind::reduce && value.lane == DType::i64 && is_exact(id))
      return p_.cast(in_lane(id, DType::f32), DType::i64);
    if (value.kind != Value::Kind::cast || !is_float(value.lane)) return id;
    const Id x = value.arguments[0];
    const bool is_direct = value.through == value.lane || value.through == DType::i64;
    return is_direct && p_[x].lane == DType::i64 && is_exact(x) ? in_lane(x, value.lane) : id;
  }

 private:
  bool is_exact(Id id) const { return p_.bounds_of(id).within(-0x1p24, 0x1p24); }

  Id in_lane(Id id, DType lane) {
    if (const auto known = made_.find({id, lane}); known != made_.end()) return known->second;
    Value value = p_[id];
    const Ids& x = p_[id].arguments;
    // A negation or a product could give -0, and a remainder of reals is slow.
    const bool keeps_sign = !value.is(Primitive::neg) && !value.is(Primitive::rem) &&
                            (!value.is(Primitive::mul) ||
                             std::min(p_.bounds_of(x[0]).low, p_.bounds_of(x[1]).low) >= 0);
    const bool computes = (value.kind == Value::Kind::arithmetic && keeps_sign &&
                           std::ranges::all_of(x, [&](Id each) { return is_exact(each); })) ||
                          value.kind == Value::Kind::reduce;
    if (value.kind == Value::Kind::cast && is_comparison(p_[x[0]].primitive))
      return p_.cast(x[0], lane);
    if (!computes) return p_.cast(id, lane);
    value.lane = lane;
    for (std::size_t i = value.kind == Value::Kind::reduce ? 1 : 0; i < x.size(); ++i)
      value.arguments[i] = in_lane(x[i], lane);
    return made_[{id, lane}] = p_.add(value);
  }

  Program& p_;
  std::map<std::pair<Id, DType>, Id> made_;
};

/// Threads share a stage along an axis that all its statements have.
void split_by_outer_axis(Program& p) {
  for (Stage& stage : std::exchange(p.stages, {})) {
    std::map<Id, Stage> parts;
    for (const Statement& each : stage.statements) {
      const Id outer = stage.time != none || each.axes.empty() ? none : each.axes[0];
      parts.try_emplace(outer, Stage{{}, stage.time, stage.backwards})
          .first->second.statements.push_back(each);
    }
    for (auto& [axis, part] : parts) p.stages.push_back(std::move(part));
  }
}

}  // namespace

std::vector<Lifetime> optimise(Program& program, Processor processor) {
  drop_empty_loops(program);
  program.rewrite([&](Id id) { return as_wrapped(program, id); });
  gather_additions(program);
  Outliner(program, processor).run();
  std::vector<Lifetime> lifetimes = lifetimes_of(program);
  program.rewrite([&](Id id) { return unrolled_reduction(program, id); });
  for (Stage& stage : program.stages) unroll_statements(program, stage, processor);
  program.rewrite(Narrowing(program));
  program.rewrite([&](Id id) { return as_added_product(program, id); });
  split_by_outer_axis(program);
  return lifetimes;
}

}  // namespace tenon::detail::loops
