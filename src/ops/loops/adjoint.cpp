/// Reverse-mode differentiation of a loop program. Its statements are taken from the last. The
/// gradient of each one's place flows back through its value, and is added where that reads:
///
///     for i:  y[i] = sum(j, f(x[i], z[j]))     =>     for i:     dx[i] += sum(j, dy[i] * df/dx)
///                                                     for i, j:  dz[j] += dy[i] * df/dz
///
/// So a sum's terms are computed again in the same loops, and a scan's adjoint runs backwards.

#include <ranges>
#include <set>

#include "loops/optimise.hpp"
#include "op/derivative.hpp"
#include "op/term.hpp"
#include "ops/loops/loops.hpp"
#include "ops/loops/terms.hpp"

namespace tenon::detail::loops {
namespace {

/// A term of a value's gradient.
struct Flow {
  /// A condition, and whether it must be true.
  using Guard = std::pair<Id, bool>;

  Id value;
  /// It is zero unless these hold. They are applied as late as they can be: the slopes of a branch
  /// that `where` did not take are often infinite, and zero times those would be NaN.
  std::vector<Guard> guards{};
};

class Differentiation {
 public:
  Differentiation(const Program& forward, const Ids& seeded, const Ids& wanted)
      : p_(forward), adjoints_(forward.arrays.size(), none) {
    const int inputs = port_count(p_, Array::Role::input);
    for (int i = 0; i < std::ssize(adjoints_); ++i) {
      Array& array = p_.arrays[i];
      if (array.role == Array::Role::output && !contains(seeded, array.port))
        array.role = Array::Role::local;
      if (array.role == Array::Role::input && contains(wanted, array.port))
        add_adjoint(i, Array::Role::output, number_in(wanted, array.port));
    }
    p_.prune();
    for (int i = 0; i < std::ssize(adjoints_); ++i) {
      if (p_.arrays[i].role != Array::Role::output) continue;
      p_.arrays[i].role = Array::Role::local;
      add_adjoint(i, Array::Role::input, inputs + number_in(seeded, p_.arrays[i].port));
    }
    while (spread_activity()) {
    }
  }

  Program run() && {
    const std::vector<Stage> forward = p_.stages;
    for (const Stage& stage : std::views::reverse(forward)) {
      backward_ = {{}, stage.time, !stage.backwards};
      for (auto next = stage.statements.rbegin(); next != stage.statements.rend();) {
        // Statements that do not feed each other are taken together, as they share values.
        std::vector<Statement> group;
        const auto reads_next = [&](const Statement& later) {
          return feeds(*next, later, stage.time);
        };
        do group.push_back(*next++);
        while (next != stage.statements.rend() && std::ranges::none_of(group, reads_next));
        walk_back(group);
      }
      p_.stages.push_back(std::move(backward_));
    }
    p_.prune();
    return std::move(p_);
  }

 private:
  static int number_in(const Ids& ports, int port) {
    return static_cast<int>(std::ranges::find(ports, port) - ports.begin());
  }

  void add_adjoint(int array, Array::Role role, int port) {
    Array adjoint = p_.arrays[array];
    adjoint.role = role;
    adjoint.port = port;
    adjoints_[array] = p_.add_array(std::move(adjoint));
  }

  /// Marks the values that depend on a wanted input. Returns whether another local array does.
  bool spread_activity() {
    is_active_.resize(p_.value_count());
    is_linear_.resize(p_.value_count());
    for (Id id = 0; id < p_.value_count(); ++id) {
      const Value& value = p_[id];
      const auto is_active = [&](Id argument) { return is_active_[argument]; };
      const bool is_flat = value.kind == Value::Kind::frozen || is_comparison(value.primitive) ||
                           (value.kind == Value::Kind::cast && !is_float(value.through));
      is_active_[id] =
          is_float(value.lane) && !is_flat &&
          (value.kind == Value::Kind::read ? adjoints_[value.number] != none
                                           : std::ranges::any_of(value.arguments, is_active));
      using enum Primitive;
      const auto is_linear = [&](Id argument) { return is_linear_[argument]; };
      is_linear_[id] = !is_active_[id] || value.kind == Value::Kind::read ||
                       (List<Primitive, 4>{literal, neg, add, sub}.contains(value.primitive) &&
                        std::ranges::all_of(value.arguments, is_linear));
    }
    const std::size_t before = p_.arrays.size();
    for (const Stage& stage : p_.stages) {
      for (const Statement& each : stage.statements) {
        const int array = p_.array_of(each.place);
        if (is_active_[each.value] && adjoints_[array] == none)
          add_adjoint(array, Array::Role::local, 0);
      }
    }
    return p_.arrays.size() > before;
  }

  bool feeds(const Statement& earlier, const Statement& later, Id time) const {
    const auto meets = [&](Id read) { return p_.may_meet(earlier.place, read, time); };
    return time != none && std::ranges::any_of(p_.reads_of(later), meets);
  }

  Id in_adjoint(Id access) {
    const Value& value = p_[access];
    return p_.read(adjoints_[value.number], value.arguments, value.boundaries);
  }

  void walk_back(const std::vector<Statement>& statements) {
    for (const Statement& each : statements) {
      if (adjoints_[p_.array_of(each.place)] != none)
        send(each.value, each.axes, {in_adjoint(each.place)});
    }
    // A value comes after its arguments, so the last has received all that it will.
    while (!flows_.empty()) {
      const auto last = flows_.extract(std::prev(flows_.end()));
      const auto& [id, nest] = last.key();
      pass_on(id, nest, total(id, last.mapped()));
    }
  }

  Id guarded(Flow flow, std::size_t kept = 0) {
    const DType lane = p_[flow.value].lane;
    for (; flow.guards.size() > kept; flow.guards.pop_back()) {
      const auto [condition, holds] = flow.guards.back();
      const Id zero = p_.literal(lane, 0);
      flow.value = p_.apply(Primitive::where, {p_.cast(condition, lane), holds ? flow.value : zero,
                                               holds ? zero : flow.value});
    }
    return flow.value;
  }

  /// 1 where the guards after the first `kept` hold, and 0 elsewhere.
  Id reach_of(Flow flow, std::size_t kept) {
    flow.value = p_.literal(p_[flow.value].lane, 1);
    return guarded(std::move(flow), kept);
  }

  /// It keeps the guards that all terms have. If each has others, one says that any of those hold.
  Flow total(Id id, const std::vector<Flow>& terms) {
    Flow sum = terms[0];
    for (const Flow& term : terms)
      sum.guards.erase(std::ranges::mismatch(sum.guards, term.guards).in1, sum.guards.end());
    const std::size_t kept = sum.guards.size();
    sum.value = guarded(terms[0], kept);
    Id reach = reach_of(terms[0], kept);
    for (const Flow& term : std::span(terms).subspan(1)) {
      sum.value = p_.apply(Primitive::add, {sum.value, guarded(term, kept)});
      reach = p_.apply(Primitive::max, {reach, reach_of(term, kept)});
    }
    const auto has_others = [&](const Flow& term) { return term.guards.size() > kept; };
    if (std::ranges::all_of(terms, has_others) && !is_linear_[id])
      sum.guards.emplace_back(reach, true);
    return sum;
  }

  /// True for a reduction, unless it is short enough to be written out.
  bool is_loop(Id id) const {
    return p_[id].kind == Value::Kind::reduce &&
           p_.volume({p_[id].arguments[0]}) > longest_unrolled;
  }

  /// `nest` holds the loops that the flow varies in, from the outermost. It is first summed over
  /// the inner ones that the value does not have. The outermost and the time loop stay, so that all
  /// statements still share those.
  void send(Id id, Ids nest, Flow flow) {
    if (!is_active_[id]) return;
    const Value::Kind kind = p_[id].kind;
    for (auto i = std::ssize(nest) - 1; i > 0 && kind != Value::Kind::read; --i) {
      const Id axis = nest[i];
      const auto counts_on_it = [&](Id other) {
        return other != axis && p_.depends_on(other, axis);
      };
      if (axis == backward_.time || p_.depends_on(id, axis) ||
          std::ranges::any_of(nest, counts_on_it)) {
        // Swapping loops is worth it only to spare another loop.
        if (!is_loop(id)) break;
        continue;
      }
      Flow outside{none};
      const auto varies = [&](const Flow::Guard& guard) {
        return p_.depends_on(guard.first, axis);
      };
      outside.guards.assign(flow.guards.begin(), std::ranges::find_if(flow.guards, varies));
      const std::size_t kept = outside.guards.size();
      outside.value = p_.reduce(Primitive::add, axis, guarded(flow, kept));
      if ((kept < flow.guards.size() || !p_.is_fixed(p_.count_of(axis))) && !is_linear_[id]) {
        const Id terms = p_.reduce(Primitive::add, axis, reach_of(flow, kept));
        outside.guards.emplace_back(
            p_.apply(Primitive::equal, {terms, p_.literal(p_[terms].lane, 0)}), false);
      }
      flow = outside;
      nest.erase(nest.begin() + i);
    }
    flows_[{id, nest}].push_back(std::move(flow));
  }

  void pass_on(Id id, const Ids& nest, Flow flow) {
    const Value& value = p_[id];
    const Ids& x = value.arguments;
    if (value.kind == Value::Kind::read) {
      backward_.statements.push_back({in_adjoint(id), guarded(flow), true, nest});
    } else if (value.kind == Value::Kind::cast) {
      send(x[0], nest, {p_.cast(flow.value, p_[x[0]].lane), flow.guards});
    } else if (value.kind == Value::Kind::reduce) {
      pass_to_terms(id, nest, std::move(flow));
    } else if (value.is(Primitive::div) && p_.is_literal(x[0], 1) && p_[x[1]].is(Primitive::sqrt)) {
      const Traced y = traced(p_, id);
      flow.value = add_term(p_, traced(p_, flow.value) * -0.5 * (y * y * y), value.lane);
      send(p_[x[1]].arguments[0], nest, std::move(flow));
    } else {
      for (const Id argument : std::set<Id>(x.begin(), x.end()))
        pass_to_argument(id, argument, nest, flow);
    }
  }

  void pass_to_terms(Id id, Ids nest, Flow flow) {
    Id axis = p_[id].arguments[0];
    Id term = p_[id].arguments[1];
    if (contains(nest, axis)) {
      // A gradient's own sums can be over an axis that is also a loop around them.
      const Id renamed = p_.new_axis(p_.count_of(axis));
      term = p_.substitute(term, std::exchange(axis, renamed), renamed);
      spread_activity();
    }
    if (p_[id].primitive != Primitive::add)
      flow.guards.emplace_back(p_.apply(Primitive::equal, {axis, first_extreme(p_, id)}), true);
    nest.push_back(axis);
    send(term, nest, std::move(flow));
  }

  void pass_to_argument(Id id, Id argument, const Ids& nest, Flow flow) {
    if (!is_active_[argument]) return;
    const Value& value = p_[id];
    std::vector<Traced> x;
    for (const Id each : value.arguments) x.push_back(traced(p_, each));
    const Traced result = replayed({value.primitive}, x);
    const std::optional<Traced> pulled =
        pull_back(result, traced(p_, id), traced(p_, flow.value), argument);
    if (!pulled) return;
    flow.value = add_term(p_, *pulled, value.lane);
    while (p_[flow.value].is(Primitive::where)) {
      const Ids& arms = p_[flow.value].arguments;
      const bool holds = p_.is_literal(arms[2], 0);
      if (!holds && !p_.is_literal(arms[1], 0)) break;
      flow.guards.emplace_back(truth_of(arms[0]), holds);
      flow.value = arms[holds ? 1 : 2];
    }
    send(argument, nest, std::move(flow));
  }

  /// 0 or 1, so that it means the same in any lane.
  Id truth_of(Id condition) {
    const Value& value = p_[condition];
    if (is_comparison((value.kind == Value::Kind::cast ? p_[value.arguments[0]] : value).primitive))
      return condition;
    const Id zero = p_.literal(p_[condition].lane, 0);
    return p_.apply(Primitive::equal, {p_.apply(Primitive::equal, {condition, zero}), zero});
  }

  Program p_;
  /// For each array of the forward program, that of its gradient.
  Ids adjoints_;
  std::vector<bool> is_active_;
  /// True for sums of reads, whose slopes are never infinite.
  std::vector<bool> is_linear_;
  /// By value, and by the loops around it.
  std::map<std::pair<Id, Ids>, std::vector<Flow>> flows_;
  Stage backward_;
};

}  // namespace

Program adjoint_of(const Program& program, const Ids& seeded, const Ids& wanted) {
  return Differentiation(program, seeded, wanted).run();
}

}  // namespace tenon::detail::loops
