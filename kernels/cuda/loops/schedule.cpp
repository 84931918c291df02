/// Cuts a loop program into kernels, and chooses the grid of each.

#include "cuda/loops/schedule.hpp"

#include "cuda/loops/mapping.hpp"
#include "print/stages.hpp"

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
    for (Statement& each : stage.statements) print::sum_in_place(p_, each, kept, stage.time);
    if (stage.time == none) p_.rewrite(stage, [&](Id id) { return split_if_lonely(id); });
    const Stage merges = print::widen_sums(p_, schedule_.lifetimes, stage);
    schedule_.phases.push_back(stage.time == none ? LoopSchedule::Phase{kernels_of(stage)}
                                                  : phase_of_scan(stage, kept));
    if (!merges.statements.empty()) schedule_.phases.push_back({kernels_of(merges)});
  }

 private:
  bool has_known_count(Id axis) const { return is_known_to_host(p_, p_.count_of(axis)); }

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
    schedule_.lifetimes.push_back({.is_covered = true});
    const Id place = p_.read(p_.add_array({"sums", value.lane, shape}), axes);
    schedule_.phases.push_back(
        {kernels_of({{{place, p_.reduce(value.primitive, within, term), false, axes}}})});
    return p_.reduce(value.primitive, part, place);
  }

  /// For statements that do not depend on each other.
  std::vector<PrintedKernel> kernels_of(const Stage& stage) {
    std::vector<PrintedKernel> kernels;
    for (const Stage& group : print::groups_of(stage)) kernels.push_back(kernel_of(group));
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
    for (Statement& each : scan.statements) print::sum_in_place(p_, each, {}, scan.time);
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
    : program(std::move(original)), lifetimes(print::optimise_for_printing(program)) {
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
