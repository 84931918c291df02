/// How a `ValuePrinter` reads and writes arrays. Every position is checked, unless the program
/// proves that it is within range.

#include "print/values.hpp"

namespace tenon::detail::kernels::print {
namespace {

/// A part of a complex port has every other element.
bool is_interleaved(const loops::Program& p, int array) {
  const loops::Array& own = p.arrays[array];
  return own.role != loops::Array::Role::local &&
         std::ranges::any_of(p.arrays, [&](const loops::Array& other) {
           return other.is_imaginary && other.role == own.role && other.port == own.port;
         });
}

}  // namespace

std::string ValuePrinter::mask(Id axis) const {
  const Id count = p_.count_of(axis);
  const std::optional<std::int64_t> known = p_.integer_of(count);
  const bool is_full = known && *known % (std::int64_t{kernel_.team} * held(axis)) == 0;
  return is_full ? "true" : concat(ref(axis), " < ", ref(count));
}

std::string ValuePrinter::place(Id access, Id axis, const std::string& step) const {
  constexpr const char* rules[] = {"checked", "strict", "zero", "clamp", "wrap", "reflect"};
  const loops::Value& value = p_[access];
  const Ids& shape = p_.arrays[value.number].shape;
  std::string text = concat("Place{", axis == none ? "true" : mask(axis), "}");
  for (int i = 0; i < std::ssize(shape); ++i) {
    const bool is_given = i == 0 && !step.empty();
    const std::string position = is_given ? step : ref(value.arguments[i]);
    if (i == 0 && lifetimes_[value.number].is_ring) {
      text += concat(".at((", position, ") & 1, 2)");
    } else if (!is_given && p_.is_in_range(access, i)) {
      text += concat(".at(", position, ", ", ref(shape[i]), ")");
    } else {
      text += concat(".at<Boundary::", rules[static_cast<int>(value.boundaries[i])], ">(", position,
                     ", ", ref(shape[i]), ", fault)");
    }
  }
  return is_interleaved(p_, value.number) ? text + ".at(0, 2)" : text;
}

bool ValuePrinter::move_packs(Id access, const char* verb, const std::string& name,
                              const std::string& step) {
  const Id axis = team_axis_of(access);
  const int width = axis == none ? 1 : kernel_.team_axes.at(axis).width;
  const int array = p_.array_of(access);
  const Ids& position = p_[access].arguments;
  if (width == 1 || is_interleaved(p_, array)) return false;
  const int last = static_cast<int>(position.size()) - 1;
  const auto moves = [&](Id each) { return p_.depends_on(each, axis); };
  if (std::ranges::count_if(position, moves) != 1 || !p_.is_in_range(access, last) ||
      p_.affine(position[last]).shifted_axis() != axis) {
    return false;
  }

  const auto is_whole_packs = [&](Id size) { return p_.integer_of(size).value_or(1) % width == 0; };
  const bool is_packed = position[last] == axis && is_whole_packs(p_.count_of(axis)) &&
                         is_whole_packs(p_.arrays[array].shape[last]);
  if (is_packed) aligned_arrays.insert(array);
  source.line("TENON_EACH(", held(axis), ", ", width, ") ", place(access, axis, step), ".", verb,
              "<", width, ", ", is_packed ? "is_aligned" : "false", ">(a", array, ", ", name,
              " + e, 1, ", ref(p_.count_of(axis)), " - ", ref(axis), ");");
  return true;
}

/// Memory serves neighbouring threads at once only if their elements are neighbours too.
double ValuePrinter::access_cost(Id access) const {
  constexpr double shared = 2;
  // What no other task reads comes from memory, which gives a lane a byte in about ten cycles.
  const auto has_it = [&](Id axis) { return p_.depends_on(access, axis); };
  const double adjacent = std::ranges::all_of(kernel_.grid, has_it)
                              ? 10 * size_of(p_.arrays[p_.array_of(access)].dtype)
                              : 4;
  const Id spread = team_axis_of(access);
  const Id across = kernel_.team > 1 ? spread : kernel_.grid.empty() ? none : kernel_.grid.back();
  if (across == none || !p_.depends_on(access, across)) return shared;
  const Ids& position = p_[access].arguments;
  const Ids& shape = p_.arrays[p_.array_of(access)].shape;
  // The distance between their elements, as far as the last axes tell.
  double distance = 1;
  for (auto i = std::ssize(position) - 1; !p_.depends_on(position[i], across); --i)
    distance *= static_cast<double>(p_.integer_of(shape[i]).value_or(64));
  return adjacent * std::clamp(distance / 2, 1.0, 6.0);
}

void ValuePrinter::read(Id access, const std::string& name, const std::string& step) {
  const Id axis = team_axis_of(access);
  charge(access_cost(access), axis);
  if (move_packs(access, "read", name, step)) return;
  each(axis, concat(element(name, axis), " = ", place(access, axis, step), ".read<",
                    p_[access].lane, ">(a", p_.array_of(access), ")"));
}

void ValuePrinter::write(Id access, Write how, Id axis, const std::string& name,
                         const std::string& step) {
  charge(access_cost(access) * (how == Write::add_atomically ? 4 : 1), axis);
  if (how == Write::set && move_packs(access, "set", name, step)) return;
  constexpr const char* verbs[] = {"set", "add", "add_atomically"};
  // What the whole team has, one thread writes.
  const char* guard = axis == none && kernel_.team > 1 ? "if (lane == 0) " : "";
  each(axis, concat(guard, place(access, axis, step), ".", verbs[static_cast<int>(how)], "(a",
                    p_.array_of(access), ", ", element(name, axis), ")"));
}

}  // namespace tenon::detail::kernels::print
