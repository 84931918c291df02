#include "loops/prepare.hpp"

#include "core/cancellation.hpp"
#include "loops/accesses.hpp"
#include "loops/checkpoints.hpp"
#include "loops/interpreter.hpp"
#include "loops/optimise.hpp"
#include "portable/map.hpp"

namespace tenon::detail::loops {
namespace {

using kernels::Workers;

/// A dense array, or one part of a dense complex one, as a line of elements.
struct Line {
  Address address;
  DType dtype;
  std::int64_t size;
  std::int64_t stride = 1;

  std::byte* at(const Frame& frame, std::int64_t i) const {
    return frame.at(address) + i * stride * size_of(dtype);
  }
};

Step zeroing(const Line& line, const Workers& workers) {
  return [line, team = workers.for_cost(line.size / 4)](const Frame& frame) {
    team.parallel_ranges(line.size, 1, [&](std::int64_t first, std::int64_t last, int /*worker*/) {
      const std::int64_t bytes = size_of(line.dtype);
      if (line.stride == 1)
        return void(std::memset(line.at(frame, first), 0, (last - first) * bytes));
      for (std::int64_t i = first; i < last; ++i) std::memset(line.at(frame, i), 0, bytes);
    });
  };
}

/// Adds the copies to the array in their order, whichever threads made them.
Step merging(const Line& array, const Line& copies, const Workers& workers) {
  const kernels::Conversion widen = kernels::find_conversion(array.dtype, copies.dtype);
  const kernels::Conversion narrow = kernels::find_conversion(copies.dtype, array.dtype);
  const auto merge = [=]<class T>(const Frame& frame, std::int64_t first, std::int64_t count,
                                  T* totals) {
    auto* bytes = reinterpret_cast<std::byte*>(totals);
    widen(array.at(frame, first), array.stride, bytes, 1, count);
    for (std::int64_t copy = first; copy < copies.size; copy += array.size) {
      const auto* terms = reinterpret_cast<const T*>(copies.at(frame, copy));
      for (std::int64_t i = 0; i < count; ++i) totals[i] += terms[i];
    }
    narrow(bytes, 1, array.at(frame, first), array.stride, count);
  };
  return [=, team = workers.for_cost(copies.size)](const Frame& frame) {
    constexpr std::int64_t run = 512;
    team.parallel_for(ceil_div(array.size, run), [&](std::int64_t task, int /*worker*/) {
      const std::int64_t count = std::min(run, array.size - task * run);
      if (copies.dtype == DType::f64)
        return merge(frame, task * run, count, std::array<double, run>().data());
      merge(frame, task * run, count, std::array<std::uint64_t, run>().data());
    });
  };
}

/// Shares the tasks of one stage among the threads.
struct StageTasks {
  StageInterpreter interpreter;
  Workers team;
  kernels::PerWorker<std::byte> spaces;
  /// Where the first task finds each array, and how much further on the next one does.
  std::vector<Placement> placements;
  std::vector<std::int64_t> task_strides;
  /// Set if it runs in chunks. Their windows then stand in for some of the arrays.
  std::shared_ptr<const Checkpoints> checkpoints;

  void run(const Frame& frame, std::int64_t chunk) const {
    Cancellation* const of_caller = cancellation;
    team.parallel_for(interpreter.tasks(), [&](std::int64_t task, int worker) {
      poll_for_cancellation(of_caller);
      std::byte* space = spaces.at(frame, worker);
      const std::span<std::byte*> arrays = interpreter.arrays_in(space);
      for (std::size_t i = 0; i < arrays.size(); ++i)
        arrays[i] = frame.at(placements[i].operand.address) + task * task_strides[i];
      if (checkpoints) {
        for (const int state : checkpoints->chunking().states)
          arrays[state] = frame.at(checkpoints->origin(state, chunk));
      }
      interpreter.run(task, chunk, space);
    });
  }
};

class Preparation {
 public:
  Preparation(const LoopsCall& call, const Machines& machines, const Workers& workers,
              Scratch& scratch)
      : program_(std::make_shared<Program>(call.program->with_sizes(call.sizes))),
        machines_(machines),
        workers_(workers),
        scratch_(scratch) {
    const std::vector<Lifetime> lifetimes = optimise(*program_, Processor::cpu);
    for (Chunking& each : find_chunkings(*program_, lifetimes))
      checkpoints_.push_back(std::make_shared<Checkpoints>(*program_, std::move(each), scratch));
    std::set<int> used;
    for (const Stage& stage : program_->stages) {
      for (const Id id : program_->reached_from(stage.statements)) {
        if ((*program_)[id].kind == Value::Kind::read) used.insert(program_->array_of(id));
      }
    }
    for (int i = 0; i < std::ssize(program_->arrays); ++i) {
      const Array& array = program_->arrays[i];
      const bool exists = array.role == Array::Role::output || used.contains(i);
      if (!exists) {
        placements_.emplace_back();
        lines_.push_back({{}, array.dtype, 0});
      } else if (array.role == Array::Role::local) {
        add_local(i, lifetimes[i].is_ring);
      } else {
        add_port(array,
                 (array.role == Array::Role::input ? call.inputs : call.outputs)[array.port]);
      }
      if (array.role != Array::Role::input && !lifetimes[i].is_covered && lines_[i].size > 0)
        steps_.push_back(zeroing(lines_[i], workers));
    }
  }

  Step finish() && {
    // Scans come first, so that their states are laid out to suit them.
    const std::vector<Stage>& stages = program_->stages;
    std::vector<Blocking> blockings(stages.size());
    for (const bool scans : {true, false}) {
      for (std::size_t i = 0; i < stages.size(); ++i) {
        if ((stages[i].time != none) == scans)
          blockings[i] = block_stage(*program_, stages[i], placements_);
      }
    }
    for (std::size_t i = 0; i < stages.size(); ++i) add_stage(i, std::move(blockings[i]));
    return in_sequence(std::move(steps_));
  }

 private:
  void add_local(int number, bool is_ring) {
    const Array& array = program_->arrays[number];
    Ints shape;
    for (const Id size : array.shape) shape.push_back(number_of<std::int64_t>((*program_)[size]));
    const auto windows = std::ranges::find_if(
        checkpoints_, [&](const auto& each) { return each->chunking().states.contains(number); });
    const bool has_window = windows != checkpoints_.end();
    const Address address =
        has_window ? (*windows)->origin(number, (*windows)->chunking().chunk_in(0))
                   : scratch_.allocate(checked_multiply(product(shape), size_of(array.dtype)));
    placements_.push_back({{address, array.dtype, shape}, false, is_ring, has_window});
    lines_.push_back({address, array.dtype, product(shape)});
  }

  void add_port(const Array& array, Operand operand) {
    const std::int64_t parts = parts_of(operand.dtype);
    operand.dtype = real_type(operand.dtype);
    for (std::int64_t& stride : operand.strides) stride *= parts;
    if (array.is_imaginary) operand.address.offset += size_of(operand.dtype);
    placements_.push_back({operand});
    lines_.push_back({operand.address, operand.dtype, operand.size(), parts});
  }

  /// Null unless the stage runs in chunks.
  std::shared_ptr<const Checkpoints> checkpoints_of(std::size_t stage) const {
    const auto found = std::ranges::find_if(checkpoints_, [&](const auto& each) {
      return each->chunking().scan == stage || each->chunking().adjoint == stage;
    });
    return found != checkpoints_.end() ? *found : nullptr;
  }

  Step step_of(std::size_t stage, StageTasks tasks) {
    const auto own = std::make_shared<const StageTasks>(std::move(tasks));
    if (!own->checkpoints) return [own](const Frame& frame) { own->run(frame, 0); };
    const Chunking& pair = own->checkpoints->chunking();
    const ChunkStep& run = chunk_steps_[stage] = [own](const Frame& frame, std::int64_t chunk) {
      own->run(frame, chunk);
    };
    if (stage == pair.adjoint) {
      return [own, run, scan = chunk_steps_.at(pair.scan)](const Frame& frame) {
        own->checkpoints->reverse(frame, scan, run);
      };
    }
    // The stages up to the adjoint find the windows where the scan has left them.
    for (const int state : pair.states) {
      placements_[state].operand.address =
          own->checkpoints->origin(state, pair.chunk_in(pair.chunks - 1));
    }
    return [own, run](const Frame& frame) { own->checkpoints->forward(frame, run); };
  }

  void add_stage(std::size_t number, Blocking blocking) {
    const Stage& stage = program_->stages[number];
    const auto volume = [&](const Ids& axes) { return program_->volume(axes); };
    const std::set<int> read = program_->arrays_read(stage);
    std::set<int> copied = blocking.contested;
    for (const Statement& each : stage.statements) {
      if (needs_wide_sums(*program_, each, read, volume))
        copied.insert(program_->array_of(each.place));
    }
    std::vector<Placement> placements = placements_;
    std::vector<std::int64_t> task_strides(placements.size());
    std::vector<Step> merges;
    for (const int array : copied) {
      const Line& line = lines_[array];
      if (line.size == 0) continue;
      const bool is_contested = blocking.contested.contains(array);
      const std::int64_t size = checked_multiply(line.size, is_contested ? blocking.tasks : 1);
      const DType wide = is_float(line.dtype) ? DType::f64 : compute_type(line.dtype);
      const Line copies{scratch_.allocate(checked_multiply(size, size_of(wide))), wide, size};
      Operand& operand = placements[array].operand;
      operand.address = copies.address;
      operand.dtype = wide;
      for (std::int64_t& stride : operand.strides) stride /= line.stride;
      task_strides[array] = is_contested ? line.size * size_of(wide) : 0;
      steps_.push_back(zeroing(copies, workers_));
      merges.push_back(merging(line, copies, workers_));
    }

    const std::shared_ptr<const Checkpoints> checkpoints = checkpoints_of(number);
    if (checkpoints)
      blocking.axes[blocking.number_of(stage.time)].parts = checkpoints->chunking().chunks;
    StageInterpreter interpreter(
        program_, schedule_stage(*program_, stage, std::move(blocking), placements, machines_),
        machines_);
    const Workers team = interpreter.tasks() > 1 ? workers_ : workers_.for_cost(0);
    const kernels::PerWorker<std::byte> spaces(scratch_, team, interpreter.bytes());
    steps_.push_back(step_of(number, {std::move(interpreter), team, spaces, std::move(placements),
                                      std::move(task_strides), checkpoints}));
    steps_.insert(steps_.end(), merges.begin(), merges.end());
  }

  std::shared_ptr<Program> program_;
  const Machines& machines_;
  const Workers& workers_;
  Scratch& scratch_;
  /// By array.
  std::vector<Placement> placements_;
  std::vector<Line> lines_;
  std::vector<std::shared_ptr<const Checkpoints>> checkpoints_;
  /// By stage.
  std::map<std::size_t, ChunkStep> chunk_steps_;
  std::vector<Step> steps_;
};

}  // namespace

Step prepare(const LoopsCall& call, const Machines& machines, const Workers& workers,
             Scratch& scratch) {
  return Preparation(call, machines, workers, scratch).finish();
}

}  // namespace tenon::detail::loops
