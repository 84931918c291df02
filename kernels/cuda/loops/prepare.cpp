/// Binds the schedule of a loop program to one call's sizes and operands.

#include "cuda/generated/launch.hpp"
#include "cuda/loops/schedule.hpp"
#include "cuda/steps.hpp"

namespace tenon::detail::kernels::cuda {
namespace {

/// Launches whichever of a kernel's forms suits the addresses of a run.
struct LoopLaunch {
  Launch usual;
  std::optional<Launch> misaligned;
  std::vector<Address> aligned;

  void run(const Frame& frame, std::int64_t time) const {
    const auto is_off = [&](const Address& each) {
      return common_word(frame.at(each)) < widest_word;
    };
    (misaligned && std::ranges::any_of(aligned, is_off) ? *misaligned : usual).run(frame, time);
  }
};

bool has_empty_loop(const loops::Program& p, const Ints& sizes) {
  for (Id id = 0; id < p.value_count(); ++id) {
    if (p[id].kind != loops::Value::Kind::index || !is_known_to_host(p, p.count_of(id))) continue;
    const std::int64_t count = value_on_host(p, p.count_of(id), sizes);
    require(count <= std::int64_t{1} << 40, p.name, " has a loop of ", count, " steps");
    if (count <= 0 && !p.integer_of(p.count_of(id))) return true;
  }
  return false;
}

class LoopBinder {
 public:
  LoopBinder(const LoopsCall& call, const LoopSchedule& schedule, Resources& resources,
             Scratch& scratch)
      : call_(call), schedule_(schedule), p_(schedule.program), resources_(resources) {
    std::set<int> used;
    for (const LoopSchedule::Phase& phase : schedule.phases) {
      for (const PrintedKernel& kernel : phase.kernels)
        used.insert(kernel.arrays.begin(), kernel.arrays.end());
    }
    for (int i = 0; i < std::ssize(p_.arrays); ++i) {
      const loops::Array& array = p_.arrays[i];
      if (array.role != loops::Array::Role::output && !used.contains(i)) continue;
      const Operand operand = operand_of(array, scratch);
      addresses_[i] = resources.resident(operand);
      if (array.is_imaginary) addresses_[i].offset += size_of(array.dtype);
      const bool starts_as_zeros =
          array.role != loops::Array::Role::input && !schedule.lifetimes[i].is_covered;
      if (starts_as_zeros && operand.size() > 0) steps_.push_back(prepare_zeros(operand));
    }
  }

  Step finish() && {
    for (const LoopSchedule::Phase& phase : schedule_.phases) {
      std::vector<LoopLaunch> launches;
      for (std::size_t i = 0; i < phase.kernels.size(); ++i)
        launches.push_back(launch_of(phase.kernels[i], phase.forms[i]));
      const std::int64_t count = phase.steps == none ? 1 : size(phase.steps);
      steps_.emplace_back([launches, count, backwards = phase.backwards](const Frame& frame) {
        for (std::int64_t step = 0; step < count; ++step) {
          for (const LoopLaunch& each : launches)
            each.run(frame, backwards ? count - 1 - step : step);
        }
      });
    }
    return in_sequence(std::move(steps_));
  }

 private:
  std::int64_t size(Id id) const { return value_on_host(p_, id, call_.sizes); }

  Operand operand_of(const loops::Array& array, Scratch& scratch) const {
    if (array.role == loops::Array::Role::input) return call_.inputs[array.port];
    if (array.role == loops::Array::Role::output) return call_.outputs[array.port];
    std::int64_t count = 1;
    for (const Id each : array.shape) count = checked_multiply(count, size(each));
    return {scratch.allocate(checked_multiply(count, size_of(array.dtype))), array.dtype, {count}};
  }

  LoopLaunch launch_of(const PrintedKernel& kernel, const LoopSchedule::Forms& forms) const {
    std::int64_t tasks = 1;
    for (const Id axis : kernel.grid) tasks = checked_multiply(tasks, size(p_.count_of(axis)));
    Arguments arguments;
    arguments.add(0);
    arguments.add(tasks);
    arguments.add_fault_line();
    for (int i = 0; i < Ints::capacity(); ++i)
      arguments.add(i < call_.sizes.size() ? call_.sizes[i] : 0);
    for (const int array : kernel.arrays) arguments.add(addresses_.at(array));

    const auto form = [&](Compiler::Kernel* compiled) {
      return Launch(*compiled, arguments, ceil_div(tasks, kernel.threads / kernel.team),
                    resources_);
    };
    LoopLaunch launch{form(forms.usual), {}, {}};
    for (const int array : kernel.aligned_arrays) launch.aligned.push_back(addresses_.at(array));
    if (forms.misaligned != nullptr) launch.misaligned = form(forms.misaligned);
    return launch;
  }

  const LoopsCall& call_;
  const LoopSchedule& schedule_;
  const loops::Program& p_;
  Resources& resources_;
  /// By array.
  std::map<int, Address> addresses_;
  RecycledVector<Step> steps_;
};

}  // namespace

Step prepare(const LoopsCall& call, Resources& resources, Scratch& scratch) {
  Compiler& compiler = resources.gpu()->compiler();
  std::shared_ptr<const LoopSchedule> schedule =
      resources.loop_schedules().lock()->operator[](call.text);
  if (!schedule) {
    schedule = std::make_shared<const LoopSchedule>(*call.program, compiler);
    resources.loop_schedules().lock()->insert_or_assign(call.text, schedule);
  }
  if (has_empty_loop(schedule->program, call.sizes))
    schedule = std::make_shared<const LoopSchedule>(call.program->with_sizes(call.sizes), compiler);
  return LoopBinder(call, *schedule, resources, scratch).finish();
}

}  // namespace tenon::detail::kernels::cuda
