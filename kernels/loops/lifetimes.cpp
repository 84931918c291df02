#include <set>
#include <span>

#include "loops/optimise.hpp"

namespace tenon::detail::loops {
namespace {

/// Finds out whether a scan's state can be a ring.
class RingFinder {
 public:
  RingFinder(Program& p, int array, Stage& scan)
      : p_(p),
        array_(array),
        scan_(scan),
        before_(scan.time),
        after_(p.apply(Primitive::add, {scan.time, p.integer(1)})),
        first_(p.integer(0)),
        last_(p.count_of(scan.time)) {
    if (!scan.backwards) return;
    std::swap(before_, after_);
    std::swap(first_, last_);
  }

  /// Earlier stages may write the first step, and later ones may read the last.
  bool try_to_make_ring() {
    for (const Stage& stage : p_.stages) {
      for (const Statement& each : stage.statements) {
        const auto is_allowed = [&](Id read) { return allows(stage, read, false); };
        if (!allows(stage, each.place, true) || !std::ranges::all_of(p_.reads_of(each), is_allowed))
          return false;
      }
    }
    const auto adds = [&](const Statement& s) { return s.adds && p_.array_of(s.place) == array_; };
    return std::ranges::none_of(scan_.statements, adds) || try_to_zero_each_step();
  }

  /// True if each step can overwrite the one before, which halves what the cache must hold. One
  /// statement must be all that writes the ring or reads the old step.
  bool can_update_in_place() const {
    const auto is_old = [&](Id read) {
      return p_.array_of(read) == array_ && p_[read].arguments[0] == before_;
    };
    const auto takes_part = [&](const Statement& each) {
      return p_.array_of(each.place) == array_ || std::ranges::any_of(p_.reads_of(each), is_old);
    };
    if (std::ranges::count_if(scan_.statements, takes_part) != 1) return false;
    const Statement& update = *std::ranges::find_if(scan_.statements, takes_part);
    if (update.adds || p_.array_of(update.place) != array_) return false;
    Ids axes = p_[update.place].arguments;
    axes.erase(axes.begin());
    Ids loops = update.axes;
    std::erase(loops, scan_.time);
    const auto is_unrolled = [&](Id axis) { return p_.volume({axis}) <= longest_unrolled; };
    if (axes != loops || std::ranges::any_of(axes, is_unrolled)) return false;

    // A value is computed before the loops that it does not depend on. So it may read any element
    // that differs from the one being written only along those.
    const auto is_safe = [&](Id value) {
      std::size_t outer = 0;
      while (outer < axes.size() && p_.depends_on(value, axes[outer])) ++outer;
      const auto is_inner = [&](Id axis) { return p_.depends_on(value, axis); };
      const auto reads_own = [&](Id id) {
        if (p_[id].kind != Value::Kind::read || !is_old(id)) return true;
        return std::ranges::none_of(std::span(axes).subspan(outer), is_inner) &&
               std::ranges::equal(std::span(axes).first(outer),
                                  std::span(p_[id].arguments).subspan(1, outer)) &&
               (outer == axes.size() || p_[value].kind == Value::Kind::reduce);
      };
      return std::ranges::all_of(p_.reached_from(Ids{value}), reads_own);
    };
    std::set<Id> parts{update.value};
    for (auto part = parts.end(); part != parts.begin();) {
      const Value& value = p_[*--part];
      if (value.kind == Value::Kind::arithmetic) {
        parts.insert(value.arguments.begin(), value.arguments.end());
      } else if (!is_safe(*part)) {
        return false;
      }
    }
    return true;
  }

 private:
  bool allows(const Stage& stage, Id access, bool writes) const {
    if (p_.array_of(access) != array_) return true;
    const Id step = p_[access].arguments[0];
    if (&stage == &scan_) return step == before_ || step == after_;
    return &stage < &scan_ ? writes && step == first_ : !writes && step == last_;
  }

  /// A step's memory was another's two steps ago, so additions to it must start afresh.
  bool try_to_zero_each_step() {
    for (const Id id : p_.reached_from(scan_.statements)) {
      if (p_[id].kind != Value::Kind::read || p_.array_of(id) != array_) continue;
      Ids position = p_[id].arguments;
      const Ids axes = p_.axes_of(id);
      bool is_whole = axes.size() == position.size();
      for (std::size_t i = 1; i < position.size(); ++i) {
        is_whole = is_whole && contains(axes, position[i]) && position[i] != scan_.time &&
                   std::ranges::count(position, position[i]) == 1 &&
                   p_.count_of(position[i]) == p_.arrays[array_].shape[i];
      }
      if (!is_whole) continue;
      position[0] = after_;
      const Statement zeroing{p_.read(array_, position), p_.literal(p_[id].lane, 0), false, axes};
      scan_.statements.insert(scan_.statements.begin(), zeroing);
      return true;
    }
    return false;
  }

  Program& p_;
  int array_;
  Stage& scan_;
  /// Steps of the state, in the order that the scan runs.
  Id before_;
  Id after_;
  Id first_;
  Id last_;
};

/// This needs no number, so it holds for open sizes too.
bool sets_all(const Program& p, const Statement& statement) {
  const Ids& position = p[statement.place].arguments;
  return !statement.adds && std::ranges::is_permutation(position, statement.axes) &&
         std::ranges::equal(position, p.arrays[p.array_of(statement.place)].shape, {},
                            [&](Id axis) { return p.count_of(axis); });
}

/// The first and the last position along the array's first axis that a statement sets, if it sets
/// all elements there.
std::optional<Bounds> slices_set(const Program& p, const Statement& statement) {
  const Ids& position = p[statement.place].arguments;
  const Ids& shape = p.arrays[p.array_of(statement.place)].shape;
  std::set<Id> axes;
  for (std::size_t i = 0; i < position.size(); ++i) {
    if (i == 0 && p.integer_of(position[0])) continue;
    const Id axis = p.affine(position[i]).shifted_axis().value_or(none);
    if (axis == none || (i > 0 && (position[i] != axis || p.count_of(axis) != shape[i])) ||
        !axes.insert(axis).second)
      return std::nullopt;
  }
  const auto is_fixed = [&](Id axis) { return p.integer_of(p.count_of(axis)).has_value(); };
  if (statement.adds || !std::ranges::all_of(statement.axes, is_fixed)) return std::nullopt;
  return position.empty() ? Bounds{0, 0} : p.bounds_of(position[0]);
}

/// Whether every element is set before anything reads it. A file may hold any program, so this is
/// proved, or the array would show what its memory held before.
class Coverage {
 public:
  Coverage(const Program& p, int array)
      : p_(p), array_(array), is_scalar_(p.arrays[array].shape.empty()) {
    if (!is_scalar_) all_.high = std::min(p.bounds_of(p.arrays[array].shape[0]).high, 0x1p52) - 1;
  }

  bool is_complete() && {
    return std::ranges::all_of(p_.stages, [&](const Stage& stage) { return follow(stage); }) &&
           is_done(all_);
  }

 private:
  /// Returns false if the stage may read too early, or writes in a way that proves nothing.
  bool follow(const Stage& stage) {
    // Of a scan, the step that this one's earlier statements have set.
    Id current = none;
    std::vector<Bounds> set;
    const bool is_read = p_.arrays_read(stage).contains(array_);
    for (const Statement& each : stage.statements) {
      const auto is_set = [&](Id read) { return is_ready(read, stage, current); };
      if (is_read && !std::ranges::all_of(p_.reads_of(each), is_set)) return false;
      if (p_.array_of(each.place) != array_) continue;
      const std::optional<Bounds> slices = sets_all(p_, each) ? all_ : slices_set(p_, each);
      if (!slices) return false;
      set.push_back(*slices);
      if (!is_scalar_) current = p_[each.place].arguments[0];
    }
    done_.insert(done_.end(), set.begin(), set.end());
    std::ranges::sort(done_, {}, &Bounds::low);
    return true;
  }

  bool is_ready(Id read, const Stage& stage, Id current) const {
    if (p_.array_of(read) != array_ || is_done(all_)) return true;
    if (stage.time == none || is_scalar_) return false;
    const Affine step = p_.affine(p_[read].arguments[0]);
    const double first = stage.backwards ? all_.high : 0;
    const bool is_before =
        step.shifted_axis() == stage.time && step.constant == (stage.backwards ? 1 : 0);
    return is_before ? is_done({first, first}) : p_[read].arguments[0] == current;
  }

  bool is_done(Bounds wanted) const {
    for (const Bounds& part : done_) {
      if (part.low <= wanted.low) wanted.low = std::max(wanted.low, part.high + 1);
    }
    return wanted.low > wanted.high;
  }

  const Program& p_;
  int array_;
  bool is_scalar_;
  /// These are positions along the first axis.
  Bounds all_{0, 0};
  std::vector<Bounds> done_;
};

}  // namespace

std::vector<Lifetime> lifetimes_of(Program& p) {
  std::vector<Lifetime> lifetimes;
  for (int array = 0; array < std::ssize(p.arrays); ++array) {
    Lifetime& lifetime = lifetimes.emplace_back(
        Lifetime{p.arrays[array].role != Array::Role::input && Coverage(p, array).is_complete()});
    const auto writes_it = [&](const Statement& each) { return p.array_of(each.place) == array; };
    if (p.arrays[array].role != Array::Role::local || p.arrays[array].shape.empty()) continue;
    for (Stage& stage : p.stages) {
      if (stage.time == none || std::ranges::none_of(stage.statements, writes_it)) continue;
      RingFinder ring(p, array, stage);
      if (!ring.try_to_make_ring()) continue;
      lifetime = {.is_ring = true};
      p.arrays[array].shape[0] = p.integer(ring.can_update_in_place() ? 1 : 2);
    }
  }
  return lifetimes;
}

}  // namespace tenon::detail::loops
