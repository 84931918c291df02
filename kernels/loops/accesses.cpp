#include "loops/accesses.hpp"

#include "engine/long_sums.hpp"

namespace tenon::detail::loops {

Ids accesses_of(const Program& p, const Stage& stage) {
  Ids ids = p.reached_from(stage.statements);
  std::erase_if(ids, [&](Id id) { return p[id].kind != Value::Kind::read; });
  return ids;
}

bool separates(const Program& p, const Ids& accesses, Id axis, int array) {
  for (int i = 0; i < std::ssize(p.arrays[array].shape); ++i) {
    const auto is_own = [&](Id id) {
      return p.array_of(id) != array ||
             (p[id].arguments[i] == axis &&
              (p[id].boundaries[i] <= Boundary::zero || p.is_in_range(id, i)));
    };
    if (std::ranges::all_of(accesses, is_own)) return true;
  }
  return false;
}

std::vector<std::vector<Statement>> independent_runs(const Program& p, const Stage& stage) {
  if (stage.time == none) return {stage.statements};
  std::vector<std::vector<Statement>> runs;
  for (const Statement& later : stage.statements) {
    const Ids reads = p.reads_of(later);
    const auto is_awaited = [&](const Statement& earlier) {
      const auto meets = [&](Id access) { return p.may_meet(earlier.place, access, stage.time); };
      return std::ranges::any_of(reads, meets) ||
             (earlier.adds != later.adds && meets(later.place));
    };
    if (runs.empty() || std::ranges::any_of(runs.back(), is_awaited)) runs.emplace_back();
    runs.back().push_back(later);
  }
  return runs;
}

bool needs_wide_sums(const Program& p, const Statement& statement, const std::set<int>& reads,
                     const std::function<double(const Ids&)>& volume) {
  const int array = p.array_of(statement.place);
  const DType dtype = p.arrays[array].dtype;
  if (!statement.adds || dtype != compute_type(dtype)) return statement.adds;
  const auto is_computed = [&](Id position) { return p.affine(position).rest != none; };
  const double terms = volume(statement.axes);
  const bool is_long = std::ranges::any_of(p[statement.place].arguments, is_computed)
                           ? terms > longest_run && terms >= p.elements(array)
                           : terms > longest_run * volume(p.axes_of(statement.place));
  return dtype == DType::f32 && is_long && !reads.contains(array);
}

}  // namespace tenon::detail::loops
