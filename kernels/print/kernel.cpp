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

}  // namespace tenon::detail::kernels::print
