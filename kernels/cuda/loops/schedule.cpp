/// Cuts a loop program into kernels, and chooses the grid of each.

#include "cuda/loops/schedule.hpp"

#include "cuda/loops/mapping.hpp"

namespace tenon::detail::kernels::cuda {
namespace {

using loops::Stage;
using loops::Statement;
using loops::Value;

class LoopScheduler {
 public:
  explicit LoopScheduler(LoopSchedule& schedule) : schedule_(schedule), p_(schedule.program) {}

  void add(Stage stage) {
    const Ids kept = stage.time == none ? Ids() : independent_axes(stage);
    for (Statement& each : stage.statements) sum_in_place(each, kept, stage.time);
    if (stage.time == none) p_.rewrite(stage, [&](Id id) { return split_if_lonely(id); });
    const Stage merges = widen_sums(stage);
    schedule_.phases.push_back(stage.time == none ? LoopSchedule::Phase{kernels_of(stage)}
                                                  : phase_of_scan(stage, kept));
    if (!merges.statements.empty()) schedule_.phases.push_back({kernels_of(merges)});
  }

 private:
  bool has_known_count(Id axis) const { return is_known_to_host(p_, p_.count_of(axis)); }

  int add_local(DType dtype, Ids shape, loops::Lifetime lifetime) {
    schedule_.lifetimes.push_back(lifetime);
    return p_.add_array({"sums", dtype, std::move(shape)});
  }

  /// Threads that add to one element would need atomics, so one of them sums the terms instead:
  ///
  ///     for i, j:  y[j] += f(i, j)     =>     for j:  y[j] += sum(i, f(i, j))
  void sum_in_place(Statement& statement, const Ids& kept, Id time) {
    Ids& axes = statement.axes;
    for (auto i = std::ssize(axes) - 1; i >= 0 && statement.adds; --i) {
      const Id axis = axes[i];
      const auto counts_on_it = [&](Id other) {
        return other != axis && p_.depends_on(other, axis);
      };
      // Without terms, the place would not have been checked.
      const bool is_safe = has_known_count(axis) || !p_.may_fail(statement.place);
      if (axis == time || loops::contains(kept, axis) || p_.depends_on(statement.place, axis) ||
          std::ranges::any_of(axes, counts_on_it) || !is_safe) {
        continue;
      }
      statement.value = p_.reduce(Primitive::add, axis, statement.value);
      axes.erase(axes.begin() + i);
    }
  }

  /// Into how many parts a reduction must be cut to keep a GPU busy.
  std::int64_t parts_for(Id reduce) const {
    const Id axis = p_[reduce].arguments[0];
    const Ids own = p_.axes_of(reduce);
    const double results = likely_volume(p_, own);
    double terms = 0;
    // The results of a sum of columns are neighbours in memory, so each gets only one thread.
    bool sums_columns = false;
    for (const Id id : p_.reached_from(Ids{reduce})) {
      if (!p_.depends_on(id, axis)) continue;
      terms = std::max(terms, likely_volume(p_, p_.axes_of(id)) / results);
      if (p_[id].kind == Value::Kind::read)
        sums_columns = sums_columns || loops::contains(own, p_[id].arguments.back());
    }
    const double wanted = std::min(1024.0, (sums_columns ? 1 << 18 : 1 << 10) / results);
    const bool is_lonely =
        sums_columns ? terms >= 1024 && wanted >= 32 : terms >= 1 << 14 && wanted >= 16;
    if (!is_lonely) return 1;
    const double possible = std::min(likely_volume(p_, {axis}), terms / (sums_columns ? 64 : 2048));
    const bool is_open = !p_.integer_of(p_.count_of(axis));
    return static_cast<std::int64_t>(
        std::bit_floor(static_cast<std::uint64_t>(is_open ? wanted : std::min(wanted, possible))));
  }

  /// A reduction with few results and many terms gets a kernel that reduces parts of its axis.
  Id split_if_lonely(Id id) {
    using enum Primitive;
    const Value& value = p_[id];
    if (value.kind != Value::Kind::reduce || Value::Use(value.number) != Value::Use::plain)
      return id;
    const Id axis = value.arguments[0];
    Ids axes = p_.axes_of(id);
    const auto is_known = [&](Id each) { return has_known_count(each); };
    const std::int64_t count =
        is_known(axis) && std::ranges::all_of(axes, is_known) ? parts_for(id) : 1;
    if (count < 2) return id;

    const Id total = p_.count_of(axis);
    const Id part = p_.new_axis(p_.integer(count));
    const Id length =
        p_.apply(div, {p_.apply(add, {total, p_.integer(count - 1)}), p_.integer(count)});
    const Id start = p_.apply(mul, {part, length});
    const bool is_even = p_.integer_of(total).value_or(1) % count == 0;
    const Id within =
        p_.new_axis(is_even ? length : p_.apply(min, {length, p_.apply(sub, {total, start})}));
    const Id term = p_.substitute(value.arguments[1], axis, p_.apply(add, {start, within}));

    axes.insert(axes.begin(), part);
    Ids shape;
    for (const Id each : axes) shape.push_back(p_.count_of(each));
    const Id place = p_.read(add_local(value.lane, shape, {.is_covered = true}), axes);
    schedule_.phases.push_back(
        {kernels_of({{{place, p_.reduce(value.primitive, within, term), false, axes}}})});
    return p_.reduce(value.primitive, part, place);
  }

  /// Makes the statements that need it add to arrays of 64 bits, and returns the stage that adds
  /// these to the real ones.
  Stage widen_sums(Stage& stage) {
    const std::set<int> read = p_.arrays_read(stage);
    const auto volume = [&](const Ids& axes) { return likely_volume(p_, axes); };
    std::map<int, int> wide;
    Stage merges;
    for (const Statement& each : stage.statements) {
      const int array = p_.array_of(each.place);
      if (wide.contains(array) || !needs_wide_sums(p_, each, read, volume)) continue;
      const DType own = p_[each.place].lane;
      const DType lane = is_float(own) ? DType::f64 : own;
      wide[array] = add_local(lane, p_.arrays[array].shape, {});
      Ids axes;
      for (const Id size : p_.arrays[array].shape) axes.push_back(p_.new_axis(size));
      const Id place = p_.read(array, axes);
      const Id sum = p_.apply(Primitive::add, {p_.cast(place, lane), p_.read(wide[array], axes)});
      if (p_.volume(axes) > 0) merges.statements.push_back({place, p_.cast(sum, own), false, axes});
    }
    for (Statement& each : stage.statements) {
      const auto found = wide.find(p_.array_of(each.place));
      if (found == wide.end()) continue;
      each.place = p_.read(found->second, p_[each.place].arguments, p_[each.place].boundaries);
      each.value = p_.cast(each.value, p_[each.place].lane);
    }
    return merges;
  }

  /// For statements that do not depend on each other. Those with the same axes share a kernel.
  std::vector<PrintedKernel> kernels_of(const Stage& stage) {
    std::vector<Stage> groups;
    for (const Statement& each : stage.statements) {
      auto group = std::ranges::find_if(groups, [&](const Stage& other) {
        const Statement& first = other.statements[0];
        return first.adds == each.adds && std::ranges::is_permutation(first.axes, each.axes);
      });
      if (group == groups.end()) group = groups.insert(group, {{}, stage.time});
      group->statements.push_back(each);
    }
    std::vector<PrintedKernel> kernels;
    for (const Stage& group : groups) kernels.push_back(kernel_of(group));
    return kernels;
  }

  /// The grid is all the axes, or else just those of a reduction, which is then computed once for
  /// all positions of the others.
  PrintedKernel kernel_of(const Stage& group) {
    constexpr std::size_t most_grids = 4;
    Ids all = group.statements[0].axes;
    std::erase_if(all, [&](Id axis) { return axis == group.time || !has_known_count(axis); });
    std::set<Ids> grids{all};
    for (const Id id : p_.reached_from(group.statements)) {
      if (p_[id].kind != Value::Kind::reduce || grids.size() == most_grids) continue;
      Ids own = all;
      std::erase_if(own, [&](Id axis) { return !p_.depends_on(id, axis); });
      grids.insert(own);
    }
    std::vector<PrintedKernel> kernels;
    for (const Ids& grid : grids)
      kernels.push_back(best_mapping(p_, {group, group.time != none, grid}, schedule_.lifetimes));
    return *std::ranges::min_element(kernels, {}, &PrintedKernel::cycles);
  }

  /// The axes along which a scan is many scans that never meet.
  Ids independent_axes(const Stage& scan) const {
    const std::set<int> read = p_.arrays_read(scan);
    const Ids accesses = accesses_of(p_, scan);
    Ids axes = scan.statements[0].axes;
    std::erase_if(axes, [&](Id axis) {
      const auto is_apart = [&](const Statement& each) {
        const int array = p_.array_of(each.place);
        return loops::contains(each.axes, axis) &&
               (!read.contains(array) || separates(p_, accesses, axis, array));
      };
      return axis == scan.time || !has_known_count(axis) ||
             !std::ranges::all_of(scan.statements, is_apart);
    });
    return axes;
  }

  /// Only a team can wait for itself inside a kernel. So a scan whose state is too large for one,
  /// such as a wave on a grid, is launched for each step.
  LoopSchedule::Phase phase_of_scan(Stage scan, const Ids& grid) {
    constexpr double launch_cycles = 5000;
    const PrintedKernel whole = best_mapping(p_, {scan, false, grid}, schedule_.lifetimes);
    const double step_cycles = whole.cycles / likely_volume(p_, {scan.time});
    if (!has_known_count(scan.time) || step_cycles <= launch_cycles) return {{whole}};

    LoopSchedule::Phase steps{{}, p_.count_of(scan.time), scan.backwards};
    for (Statement& each : scan.statements) sum_in_place(each, {}, scan.time);
    double cycles = 0;
    for (const std::vector<Statement>& run : independent_runs(p_, scan)) {
      for (PrintedKernel& kernel : kernels_of({run, scan.time})) {
        cycles += launch_cycles + kernel.cycles;
        steps.kernels.push_back(std::move(kernel));
      }
    }
    return cycles < step_cycles ? steps : LoopSchedule::Phase{{whole}};
  }

  LoopSchedule& schedule_;
  loops::Program& p_;
};

}  // namespace

LoopSchedule::LoopSchedule(loops::Program original, Compiler& compiler)
    : program(std::move(original)), lifetimes(loops::optimise(program, loops::Processor::gpu)) {
  // Threads do not run in order, so no step can overwrite the one before.
  for (std::size_t i = 0; i < lifetimes.size(); ++i) {
    if (lifetimes[i].is_ring) program.arrays[i].shape[0] = program.integer(2);
  }
  for (const Stage& stage : program.stages) LoopScheduler(*this).add(stage);
  for (Phase& phase : phases) {
    for (const PrintedKernel& kernel : phase.kernels) {
      const auto form = [&](bool is_aligned) {
        const std::string text = concat(
            "constexpr bool is_aligned = ", is_aligned ? "true" : "false", ";\n", kernel.text);
        return &compiler.add({"loops", "loops.cuh", kernel.threads, text, !is_aligned});
      };
      phase.forms.push_back({form(true), kernel.aligned_arrays.empty() ? nullptr : form(false)});
    }
  }
}

}  // namespace tenon::detail::kernels::cuda
