#include "print/steps_of_scan.hpp"

namespace tenon::detail::kernels::print {
namespace {

/// Elements of a scan's state that only one thread touches. They stay in its registers.
struct Cell {
  /// Any of its accesses.
  Id access;
  std::string name;
  /// Whether the step that a trip computes starts from what memory holds.
  std::optional<bool> loads_next{};
  bool changes_previous = false;
};

class ScanPrinter {
 public:
  ScanPrinter(const loops::Program& program, const LoopKernel& kernel,
              const std::vector<loops::Lifetime>& lifetimes, ValuePrinter& values,
              StatementPrinter& statements)
      : p_(program),
        kernel_(kernel),
        stage_(kernel.stage),
        lifetimes_(lifetimes),
        values_(values),
        statements_(statements) {}

  /// The number of steps may depend on loops, which then stand around the scan.
  void print_around_scan() {
    for (const Id axis : p_.axes_of(p_.count_of(stage_.time))) {
      if (!values_.is_available(axis)) return values_.loop(axis, {}, [&] { print_around_scan(); });
    }
    for (const int array : statements_.written) {
      if (statements_.read.contains(array)) find_cells(array);
    }
    for (const Statement& each : stage_.statements) {
      if (can_sum_over_time(each) && !is_summed_over_time(each)) sums_.push_back(each);
    }
    statements_.register_of = [this](const Statement& each) { return register_of(each); };
    values_.loop(
        stage_.time, invariants(), [&] { print_step(); }, [&] { print_scan_start(); },
        [&] { print_scan_end(); });
  }

 private:
  std::string register_of(const Statement& statement) const {
    const auto cell = values_.in_registers.find(statement.place);
    if (cell != values_.in_registers.end()) return cell->second;
    return is_summed_over_time(statement) ? concat("sum", statement.place) : "";
  }

  bool reads_state(Id id) const {
    return std::ranges::any_of(p_.reached_from(Ids{id}), [&](Id part) {
      return p_[part].kind == loops::Value::Kind::read &&
             statements_.written.contains(p_.array_of(part));
    });
  }

  /// A state is complete only as the steps go, so nothing that reads one can move before them.
  Ids invariants() const {
    const auto is_early = [&](Id read) {
      return statements_.written.contains(p_.array_of(read)) && !p_.depends_on(read, stage_.time);
    };
    const bool can_hoist = std::ranges::none_of(p_.reads_of(stage_.statements), is_early);
    return can_hoist ? statements_.roots_of(stage_.statements, stage_.time) : Ids();
  }

  /// 0 for the step before this trip, 1 for the one that it computes, and else nothing.
  std::optional<std::int64_t> step_of(Id access) const {
    if (p_[access].arguments.empty()) return std::nullopt;
    const loops::Affine step = p_.affine(p_[access].arguments[0]);
    if (step.shifted_axis() != stage_.time || step.constant < 0 || step.constant > 1) return {};
    return stage_.backwards ? 1 - step.constant : step.constant;
  }

  /// Along each other axis, all its accesses are at the same axis, or all at literals.
  bool can_be_cells(const Ids& accesses) const {
    const Ids& first = p_[accesses[0]].arguments;
    return std::ranges::all_of(accesses, [&](Id access) {
      const Ids& position = p_[access].arguments;
      for (int i = 1; i < std::ssize(position); ++i) {
        const bool is_own =
            p_.integer_of(position[i])
                ? p_.integer_of(first[i]).has_value()
                : position[i] == first[i] && p_[position[i]].kind == loops::Value::Kind::index;
        if (!is_own || !p_.is_in_range(access, i) || !values_.is_available(position[i]))
          return false;
      }
      return step_of(access).has_value();
    });
  }

  /// Whether it writes each element of its place once in a step.
  bool has_only_axes_of_place(const Statement& statement) const {
    return std::ranges::all_of(statement.axes, [&](Id axis) {
      return p_.depends_on(statement.place, axis) || axis == stage_.time ||
             (values_.is_available(axis) && !kernel_.team_axes.contains(axis));
    });
  }

  void find_cells(int array) {
    Ids own = accesses_of(p_, stage_);
    std::erase_if(own, [&](Id access) { return p_.array_of(access) != array; });
    const auto suits = [&](const Statement& each) {
      return p_.array_of(each.place) != array || has_only_axes_of_place(each);
    };
    if (p_.arrays[array].dtype != p_[own[0]].lane || !can_be_cells(own) ||
        !std::ranges::all_of(stage_.statements, suits)) {
      return;
    }
    const auto cell_of = [&](Id access) -> Cell& {
      Ids key = p_[access].arguments;
      key[0] = array;
      return cells_.try_emplace(key, Cell{access, concat(access)}).first->second;
    };
    for (const Id access : own)
      values_.in_registers[access] =
          (step_of(access) == 1 ? "next" : "last") + cell_of(access).name;
    for (const Statement& each : stage_.statements) {
      if (p_.array_of(each.place) != array) continue;
      Cell& cell = cell_of(each.place);
      if (step_of(each.place) == 0) cell.changes_previous = true;
      if (step_of(each.place) == 1 && !cell.loads_next) cell.loads_next = each.adds;
    }
  }

  /// Such a sum is kept in registers, and added to memory after the last step.
  bool can_sum_over_time(const Statement& statement) const {
    const int array = p_.array_of(statement.place);
    const auto sets_it = [&](const Statement& each) {
      return !each.adds && p_.array_of(each.place) == array;
    };
    return !statements_.read.contains(array) && std::ranges::none_of(stage_.statements, sets_it) &&
           values_.is_available(statement.place) && has_only_axes_of_place(statement) &&
           std::ranges::none_of(p_[statement.place].arguments,
                                [&](Id position) { return reads_state(position); });
  }

  bool is_summed_over_time(const Statement& statement) const {
    return std::ranges::count(sums_, statement.place, &Statement::place) > 0 &&
           has_only_axes_of_place(statement);
  }

  void load_cell(const Cell& cell, const char* which, const std::string& step) {
    values_.declare(p_[cell.access].lane, which + cell.name, values_.team_axis_of(cell.access));
    if (!step.empty()) values_.read(cell.access, which + cell.name, step);
  }
  void store_cell(const Cell& cell, const char* which, const std::string& step) {
    values_.write(cell.access, ValuePrinter::Write::set, values_.team_axis_of(cell.access),
                  which + cell.name, step);
  }
  bool is_ring(const Cell& cell) const { return lifetimes_[p_.array_of(cell.access)].is_ring; }

  void print_scan_start() {
    for (const auto& [key, cell] : cells_) {
      values_.compute({key.begin() + 1, key.end()});
      load_cell(cell, "last", stage_.backwards ? values_.ref(p_.count_of(stage_.time)) : "0");
    }
    // No thread may overwrite what another has yet to load.
    if (!cells_.empty()) values_.barrier();
    for (const Statement& each : sums_) {
      values_.compute(p_[each.place].arguments);
      values_.declare(p_[each.place].lane, concat("sum", each.place),
                      values_.team_axis_of(each.place), "0");
    }
    choose_early_reads();
  }

  void choose_early_reads() {
    constexpr int most_steps = 8;
    constexpr int most_registers = 48;
    constexpr int most_instructions = 768;
    const auto held = [&](Id id) {
      const Id axis = values_.team_axis_of(id);
      return axis == none ? 1 : kernel_.team_axes.at(axis).held();
    };
    Ids reads;
    int registers = 1;
    int instructions = 1;
    for (const Id id : p_.reached_from(stage_.statements)) {
      // A loop that turns out to be empty must not have read anything.
      if (p_[id].kind == loops::Value::Kind::index && !is_known_to_host(p_, p_.count_of(id)))
        return;
      instructions += held(id);
      const auto is_given = [&](Id axis) {
        return axis == stage_.time || values_.is_available(axis);
      };
      if (p_[id].kind != loops::Value::Kind::read || !p_.depends_on(id, stage_.time) ||
          !std::ranges::all_of(p_.axes_of(id), is_given) || reads_state(id)) {
        continue;
      }
      reads.push_back(id);
      registers += held(id) * size_of(p_[id].lane) / 4;
    }
    const int steps =
        std::min({most_steps, most_registers / registers, most_instructions / instructions});
    if (steps < 2 || kernel_.team > 256) return;
    values_.early_reads = reads;
    values_.steps_at_once = steps;
  }

  /// Whether a thread may read or overwrite what another of its team has written.
  bool shares_memory() const {
    return std::ranges::any_of(stage_.statements, [&](const Statement& each) {
      const int array = p_.array_of(each.place);
      const auto writes_too = [&](const Statement& other) {
        return &other != &each && p_.array_of(other.place) == array;
      };
      const bool is_touched_again =
          statements_.read.contains(array) ||
          (!each.adds && std::ranges::any_of(stage_.statements, writes_too));
      return is_touched_again && !values_.in_registers.contains(each.place) &&
             !statements_.is_spread_over_lanes(array);
    });
  }

  void print_step() {
    const std::string time = values_.ref(stage_.time);
    const std::string previous = stage_.backwards ? time + " + 1" : time;
    const std::string next = stage_.backwards ? time : time + " + 1";
    bool all_lanes_load = false;
    for (const auto& [key, cell] : cells_) {
      const bool loads = cell.loads_next.value_or(true);
      load_cell(cell, "next", loads ? next : "");
      all_lanes_load = all_lanes_load || (loads && values_.team_axis_of(cell.access) == none);
    }
    if (all_lanes_load) values_.barrier();

    const bool needs_barriers = shares_memory();
    for (const Statements& run : independent_runs(p_, stage_)) {
      statements_.print(run);
      if (needs_barriers) values_.barrier();
    }

    for (const auto& [key, cell] : cells_) {
      if (!is_ring(cell) && cell.changes_previous) store_cell(cell, "last", previous);
      if (!is_ring(cell)) store_cell(cell, "next", next);
      const Id axis = values_.team_axis_of(cell.access);
      values_.each(axis, concat(ValuePrinter::element("last" + cell.name, axis), " = ",
                                ValuePrinter::element("next" + cell.name, axis)));
    }
  }

  void print_scan_end() {
    const std::string end = stage_.backwards ? "0" : values_.ref(p_.count_of(stage_.time));
    for (const auto& [key, cell] : cells_) {
      if (is_ring(cell)) store_cell(cell, "last", end);
    }
    for (const Statement& each : sums_)
      statements_.write_to_memory(each, concat("sum", each.place));
  }

  const loops::Program& p_;
  const LoopKernel& kernel_;
  const loops::Stage& stage_;
  const std::vector<loops::Lifetime>& lifetimes_;
  ValuePrinter& values_;
  StatementPrinter& statements_;
  /// By their array, and then their position within a step.
  std::map<Ids, Cell> cells_;
  Statements sums_;
};

}  // namespace

void print_scan(const loops::Program& program, const LoopKernel& kernel,
                const std::vector<loops::Lifetime>& lifetimes, ValuePrinter& values,
                StatementPrinter& statements) {
  ScanPrinter(program, kernel, lifetimes, values, statements).print_around_scan();
}

}  // namespace tenon::detail::kernels::print
