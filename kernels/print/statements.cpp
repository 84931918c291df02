#include "print/statements.hpp"

namespace tenon::detail::kernels::print {

StatementPrinter::StatementPrinter(const loops::Program& program, const LoopKernel& kernel,
                                   ValuePrinter& values)
    : read(program.arrays_read(kernel.stage)),
      p_(program),
      kernel_(kernel),
      stage_(kernel.stage),
      values_(values) {
  for (const Statement& each : stage_.statements) written.insert(p_.array_of(each.place));
}

/// The outermost axis of the statement that still needs a loop.
Id StatementPrinter::next_loop(const Statement& statement) const {
  const auto found =
      std::ranges::find_if(statement.axes, [&](Id axis) { return !values_.is_available(axis); });
  return found != statement.axes.end() ? *found : none;
}

Ids StatementPrinter::roots_of(const Statements& statements, Id entered) const {
  Ids roots;
  for (const Statement& each : statements) {
    const auto is_sure = [&](Id axis) {
      return axis == entered || values_.is_available(axis) ||
             is_known_to_host(p_, p_.count_of(axis));
    };
    if (!std::ranges::all_of(each.axes, is_sure)) continue;
    roots.push_back(each.value);
    std::ranges::copy(p_[each.place].arguments, back_inserter(roots));
    std::ranges::copy(each.axes, back_inserter(roots));
  }
  return roots;
}

void StatementPrinter::print(const Statements& statements) {
  values_.compute(roots_of(statements));
  for (auto first = statements.begin(); first != statements.end();) {
    const Id axis = next_loop(*first);
    if (axis == none) {
      print_write(*first++);
      continue;
    }
    const auto last = std::find_if(first, statements.end(),
                                   [&](const Statement& each) { return next_loop(each) != axis; });
    const Statements inner(std::exchange(first, last), last);
    values_.loop(axis, roots_of(inner, axis), [&] { print(inner); });
  }
}

/// Whether only one thread ever touches each element.
bool StatementPrinter::is_private(int array) const {
  const auto is_own = [&](Id axis) { return separates(p_, accesses_of(p_, stage_), axis, array); };
  const auto is_spread = [&](const Statement& each) {
    return p_.array_of(each.place) == array && values_.team_axis_in(each.axes) != none;
  };
  return std::ranges::all_of(kernel_.grid, is_own) &&
         (kernel_.team == 1 || is_spread_over_lanes(array) ||
          std::ranges::none_of(stage_.statements, is_spread));
}

bool StatementPrinter::is_spread_over_lanes(int array) const {
  return std::ranges::any_of(kernel_.team_axes, [&](const auto& each) {
    return separates(p_, accesses_of(p_, stage_), each.first, array);
  });
}

void StatementPrinter::write_to_memory(const Statement& statement, const std::string& name) {
  using enum ValuePrinter::Write;
  const int array = p_.array_of(statement.place);
  // A thread does not wait for an atomic, as each step of a scan would for a plain addition.
  const bool gains = !is_private(array) || (kernel_.loops_over_time() && !read.contains(array));
  // Only a malformed program shares an array of a narrow type.
  const bool is_atomic = gains && p_.arrays[array].dtype == p_[statement.place].lane;
  values_.write(statement.place,
                !statement.adds ? set
                : is_atomic     ? add_atomically
                                : add,
                values_.team_axis_in(statement.axes), name);
}

void StatementPrinter::print_write(const Statement& statement) {
  const std::string value = values_.ref(statement.value);
  if (const std::string held = register_of ? register_of(statement) : ""; !held.empty()) {
    const Id axis = values_.team_axis_of(statement.place);
    const std::string target = ValuePrinter::element(held, axis);
    return values_.each(
        axis, concat(target, " = ",
                     statement.adds ? applied(Primitive::add, std::array{target, value}) : value));
  }
  const std::string name = concat("w", writes_++);
  values_.declare(p_[statement.place].lane, name, values_.team_axis_in(statement.axes), value);
  write_to_memory(statement, name);
}

}  // namespace tenon::detail::kernels::print
