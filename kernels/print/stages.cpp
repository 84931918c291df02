#include "print/stages.hpp"

namespace tenon::detail::kernels::print {

using loops::Lifetime;
using loops::Program;
using loops::Stage;
using loops::Statement;

std::vector<Lifetime> optimise_for_printing(Program& program) {
  std::vector<Lifetime> lifetimes = loops::optimise(program, loops::Processor::gpu);
  // Threads do not run in order, so no step can overwrite the one before.
  for (std::size_t i = 0; i < lifetimes.size(); ++i) {
    if (lifetimes[i].is_ring) program.arrays[i].shape[0] = program.integer(2);
  }
  return lifetimes;
}

void sum_in_place(Program& p, Statement& statement, const Ids& kept, Id time) {
  Ids& axes = statement.axes;
  for (auto i = std::ssize(axes) - 1; i >= 0 && statement.adds; --i) {
    const Id axis = axes[i];
    const auto counts_on_it = [&](Id other) { return other != axis && p.depends_on(other, axis); };
    // Without terms, the place would not have been checked.
    const bool is_safe = is_known_to_host(p, p.count_of(axis)) || !p.may_fail(statement.place);
    if (axis == time || loops::contains(kept, axis) || p.depends_on(statement.place, axis) ||
        std::ranges::any_of(axes, counts_on_it) || !is_safe) {
      continue;
    }
    statement.value = p.reduce(Primitive::add, axis, statement.value);
    axes.erase(axes.begin() + i);
  }
}

Stage widen_sums(Program& p, std::vector<Lifetime>& lifetimes, Stage& stage) {
  const std::set<int> read = p.arrays_read(stage);
  const auto volume = [&](const Ids& axes) { return likely_volume(p, axes); };
  std::map<int, int> wide;
  Stage merges;
  for (const Statement& each : stage.statements) {
    const int array = p.array_of(each.place);
    if (wide.contains(array) || !needs_wide_sums(p, each, read, volume)) continue;
    const DType own = p[each.place].lane;
    const DType lane = is_float(own) ? DType::f64 : own;
    lifetimes.emplace_back();
    wide[array] = p.add_array({"sums", lane, p.arrays[array].shape});
    Ids axes;
    for (const Id size : p.arrays[array].shape) axes.push_back(p.new_axis(size));
    const Id place = p.read(array, axes);
    const Id sum = p.apply(Primitive::add, {p.cast(place, lane), p.read(wide[array], axes)});
    if (p.volume(axes) > 0) merges.statements.push_back({place, p.cast(sum, own), false, axes});
  }
  for (Statement& each : stage.statements) {
    const auto found = wide.find(p.array_of(each.place));
    if (found == wide.end()) continue;
    each.place = p.read(found->second, p[each.place].arguments, p[each.place].boundaries);
    each.value = p.cast(each.value, p[each.place].lane);
  }
  return merges;
}

std::vector<Stage> groups_of(const Stage& stage) {
  std::vector<Stage> groups;
  for (const Statement& each : stage.statements) {
    auto group = std::ranges::find_if(groups, [&](const Stage& other) {
      const Statement& first = other.statements[0];
      return first.adds == each.adds && std::ranges::is_permutation(first.axes, each.axes);
    });
    if (group == groups.end()) group = groups.insert(group, {{}, stage.time});
    group->statements.push_back(each);
  }
  return groups;
}

}  // namespace tenon::detail::kernels::print
