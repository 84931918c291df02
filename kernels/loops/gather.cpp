#include <set>

#include "loops/optimise.hpp"

namespace tenon::detail::loops {
namespace {

/// Solves the place of one addition for its axes.
class Inversion {
 public:
  Inversion(Program& p, const Statement& addition)
      : p_(p), addition_(addition), place_(p[addition.place]), others_(addition.axes) {
    for (const Id position : place_.arguments) solved_.push_back(unknown_of(p.affine(position)));
    for (const Id axis : solved_) std::erase(others_, axis);
  }

  const Ids& solved() const { return solved_; }

  bool is_possible() const {
    const auto is_fixed = [&](Id axis) { return p_.is_fixed(p_.count_of(axis)); };
    if (!addition_.adds || contains(solved_, none) ||
        !std::ranges::all_of(addition_.axes, is_fixed))
      return false;
    // A sum that shifts nothing is better left in the loops that it shares with other statements.
    // With a stride, most terms of the new sum would be masked.
    const bool is_wasteful = p_.elements(place_.number) > 2 * p_.volume(solved_);
    if (!others_.empty() && (solved_ == place_.arguments || is_wasteful)) return false;
    const Ids values = p_.reached_from(Ids{addition_.value});
    for (int i = 0; i < std::ssize(solved_); ++i) {
      const auto follows = [&](Id id) { return can_follow(id, i); };
      const bool has_inverse =
          wraps(i) ? spans(i) && !is_position(addition_.value, solved_[i])
                   : place_.boundaries[i] == Boundary::zero || p_.is_in_range(addition_.place, i);
      if (!has_inverse || !std::ranges::all_of(values, follows)) return false;
    }
    return true;
  }

  /// What it adds to the element at these axes.
  Id term_at(const Ids& axes) const {
    using enum Primitive;
    Stage term{{{addition_.place, addition_.value, true, {}}}};
    p_.rewrite(term, [&](Id id) { return with_rules(id); });
    Id value = term.statements[0].value;
    // The new axes may be the old ones in another order, so those are first renamed.
    Ids renamed;
    for (const Id axis : solved_) {
      renamed.push_back(p_.new_axis(p_.count_of(axis)));
      value = p_.substitute(value, axis, renamed.back());
    }
    for (int i = 0; i < std::ssize(axes); ++i) {
      const Id offset = p_.substitute(place_.arguments[i], solved_[i], p_.integer(0));
      const Id source = p_.apply(sub, {axes[i], offset});
      value = p_.substitute(value, renamed[i], source);
      if (!moves(i) || wraps(i) || vanishes_beyond(solved_[i])) continue;
      const Id count = p_.count_of(solved_[i]);
      const Bounds bounds = p_.bounds_of(source);
      if (bounds.low < 0) value = only_if(p_.apply(less_equal, {p_.integer(0), source}), value);
      if (bounds.high >= p_.bounds_of(count).low)
        value = only_if(p_.apply(less, {source, count}), value);
    }
    for (const Id axis : others_) value = p_.reduce(add, axis, value);
    return value;
  }

 private:
  /// The longest axis of the position that moves it by one, and that no other position has.
  Id unknown_of(const Affine& line) const {
    Id best = none;
    for (const auto& [axis, coefficient] : line.coefficients) {
      const auto has_it = [&, own = axis](Id position) { return p_.depends_on(position, own); };
      if (coefficient != 1 || std::ranges::count_if(place_.arguments, has_it) > 1) continue;
      if (best == none || p_.volume({axis}) > p_.volume({best})) best = axis;
    }
    return line.rest == none ? best : none;
  }

  // These ask about an axis of the array.
  bool spans(int i) const { return p_.count_of(solved_[i]) == p_.arrays[place_.number].shape[i]; }
  bool moves(int i) const { return place_.arguments[i] != solved_[i] || !spans(i); }
  bool wraps(int i) const {
    return place_.boundaries[i] == Boundary::wrap && !p_.is_in_range(addition_.place, i);
  }

  /// True for a sum of multiples of axes, this one among them.
  bool is_position(Id id, Id axis) const {
    return p_[id].lane == DType::i64 && p_.depends_on(id, axis) && p_.affine(id).rest == none;
  }

  /// Whether a value can be computed beyond the ends of a solved axis. Where the place wraps, it
  /// must give what it does a period away. Elsewhere it is masked, and must only not fail.
  bool can_follow(Id id, int i) const {
    const Value& value = p_[id];
    const Id axis = solved_[i];
    if (value.kind == Value::Kind::reduce) return value.arguments[0] != axis && !moves(i);
    if (!moves(i)) return true;
    if (value.kind != Value::Kind::read) {
      const auto is_number = [&](Id argument) { return is_position(argument, axis); };
      return !wraps(i) || is_position(id, axis) || std::ranges::none_of(value.arguments, is_number);
    }
    for (int own = 0; own < std::ssize(value.arguments); ++own) {
      const Id position = value.arguments[own];
      if (!p_.depends_on(position, axis)) continue;
      const Id size = p_.arrays[value.number].shape[own];
      const bool is_periodic = is_position(position, axis) && size == p_.count_of(axis) &&
                               rule_for(id, own) == Boundary::wrap;
      const bool never_fails = rule_for(id, own) > Boundary::strict && !p_.is_literal(size, 0);
      if (!(wraps(i) ? is_periodic : never_fails)) return false;
    }
    return true;
  }

  /// A position that was within range may get any rule, and gets the one that its shifts need.
  Boundary rule_for(Id read, int own) const {
    Boundary rule = p_[read].boundaries[own];
    if (!p_.is_in_range(read, own)) return rule;
    rule = Boundary::checked;
    for (int i = 0; i < std::ssize(solved_); ++i) {
      if (moves(i) && p_.depends_on(p_[read].arguments[own], solved_[i]))
        rule = std::max(rule, wraps(i) ? Boundary::wrap : Boundary::zero);
    }
    return rule;
  }

  Id with_rules(Id id) const {
    Value value = p_[id];
    for (int own = 0; own < std::ssize(value.boundaries); ++own)
      value.boundaries[own] = rule_for(id, own);
    return p_.add(value);
  }

  /// True if the term needs no mask: beyond the axis's ends its reads give zeros, and so does it.
  bool vanishes_beyond(Id axis) const {
    Stage term{{{addition_.place, addition_.value, true, {}}}};
    p_.rewrite(term, [&](Id id) {
      const Value& value = p_[id];
      if (value.kind != Value::Kind::read) return id;
      const auto own = std::ranges::find(value.arguments, axis) - value.arguments.begin();
      const bool ends_too = own < std::ssize(value.arguments) &&
                            p_.arrays[value.number].shape[own] == p_.count_of(axis);
      return ends_too ? p_.literal(value.lane, 0) : id;
    });
    return p_.is_literal(term.statements[0].value, 0);
  }

  Id only_if(Id condition, Id value) const {
    const DType lane = p_[value].lane;
    return p_.apply(Primitive::where, {p_.cast(condition, lane), value, p_.literal(lane, 0)});
  }

  Program& p_;
  Statement addition_;
  const Value& place_;
  /// For each axis of the array, the statement's axis that is solved for.
  Ids solved_;
  Ids others_;
};

/// One statement for all of a stage's additions to an array, if each can be inverted.
std::optional<Statement> gathered(Program& p, const Stage& stage, int array,
                                  std::map<Ids, Id>& new_axes) {
  std::vector<Inversion> terms;
  for (const Statement& each : stage.statements) {
    if (p.array_of(each.place) == array) terms.emplace_back(p, each);
  }
  if (!std::ranges::all_of(terms, &Inversion::is_possible)) return std::nullopt;

  // Arrays that keep the old axes, or get the same new ones, still share their loops.
  Ids axes = terms[0].solved();
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Id size = p.arrays[array].shape[i];
    if (p.count_of(axes[i]) == size) continue;
    axes[i] = new_axes.try_emplace({axes[i], size}, p.new_axis(size)).first->second;
  }
  const auto is_summed_over = [&](const Statement& each) {
    const auto is_unsolved = [&](Id axis) {
      return contains(each.axes, axis) && !contains(Inversion(p, each).solved(), axis);
    };
    return p.array_of(each.place) == array && std::ranges::any_of(axes, is_unsolved);
  };
  if (std::ranges::any_of(stage.statements, is_summed_over)) return std::nullopt;

  Id total = terms[0].term_at(axes);
  for (std::size_t i = 1; i < terms.size(); ++i)
    total = p.apply(Primitive::add, {total, terms[i].term_at(axes)});
  const auto writes_too = [&](const Stage& other) {
    const auto writes = [&](const Statement& each) { return p.array_of(each.place) == array; };
    return &other != &stage && std::ranges::any_of(other.statements, writes);
  };
  return Statement{p.read(array, axes), total, std::ranges::any_of(p.stages, writes_too), axes};
}

}  // namespace

void gather_additions(Program& program) {
  for (Stage& stage : program.stages) {
    if (stage.time != none) continue;
    std::set<int> targets;
    for (const Statement& each : stage.statements) targets.insert(program.array_of(each.place));
    std::map<Ids, Id> new_axes;
    for (const int array : targets) {
      const std::optional<Statement> sum = gathered(program, stage, array, new_axes);
      if (!sum) continue;
      std::erase_if(stage.statements,
                    [&](const Statement& each) { return program.array_of(each.place) == array; });
      stage.statements.push_back(*sum);
    }
  }
}

}  // namespace tenon::detail::loops
