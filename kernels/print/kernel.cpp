#include "print/kernel.hpp"

namespace tenon::detail::kernels::print {

using loops::Program;
using loops::Value;

bool is_known_to_host(const Program& p, Id id) {
  return p.is_fixed(id) && std::ranges::all_of(p.reached_from(Ids{id}), [&](Id part) {
           return p[part].lane == DType::i64 && p[part].kind != Value::Kind::cast;
         });
}

std::int64_t value_on_host(const Program& p, Id id, const Ints& sizes) {
  if (const std::optional<std::int64_t> literal = p.integer_of(id)) return *literal;
  std::map<Id, std::int64_t> values;
  for (const Id part : p.reached_from(Ids{id})) {
    const Value& value = p[part];
    std::int64_t x[3]{};
    std::ranges::transform(value.arguments, x, [&](Id argument) { return values[argument]; });
    values[part] = value.kind == Value::Kind::size
                       ? (value.number < sizes.size() ? sizes[value.number] : 0)
                       : p.integer_of(part).value_or(evaluate(value.primitive, x[0], x[1], x[2]));
  }
  return values[id];
}

double likely_volume(const Program& p, const Ids& axes) {
  constexpr double open_size = 1 << 14;
  constexpr double computed_count = 256;
  double total = 1;
  for (const Id axis : axes) {
    const Id count = p.count_of(axis);
    total *= p.integer_of(count) ? p.volume({axis})
             : p.is_fixed(count) ? open_size
                                 : computed_count;
  }
  return total;
}

Ids accesses_of(const Program& p, const loops::Stage& stage) {
  Ids ids = p.reached_from(stage.statements);
  std::erase_if(ids, [&](Id id) { return p[id].kind != Value::Kind::read; });
  return ids;
}

std::vector<std::vector<loops::Statement>> independent_runs(const Program& p,
                                                            const loops::Stage& scan) {
  std::vector<std::vector<loops::Statement>> runs;
  for (const loops::Statement& later : scan.statements) {
    const Ids reads = p.reads_of(later);
    const auto is_awaited = [&](const loops::Statement& earlier) {
      const auto meets = [&](Id access) { return p.may_meet(earlier.place, access, scan.time); };
      return std::ranges::any_of(reads, meets) ||
             (earlier.adds != later.adds && meets(later.place));
    };
    if (runs.empty() || std::ranges::any_of(runs.back(), is_awaited)) runs.emplace_back();
    runs.back().push_back(later);
  }
  return runs;
}

bool separates(const Program& p, const loops::Stage& stage, Id axis, int array) {
  Ids accesses = accesses_of(p, stage);
  std::erase_if(accesses, [&](Id id) { return p.array_of(id) != array; });
  for (int i = 0; i < std::ssize(p.arrays[array].shape); ++i) {
    const auto is_own = [&](Id id) {
      return p[id].arguments[i] == axis &&
             (p[id].boundaries[i] <= Boundary::zero || p.is_in_range(id, i));
    };
    if (std::ranges::all_of(accesses, is_own)) return true;
  }
  return false;
}

}  // namespace tenon::detail::kernels::print
