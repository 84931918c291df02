#include "loops/interpreter.hpp"

#include <numeric>

#include "loops/transfer.hpp"

namespace tenon::detail::loops {
namespace {

/// Enough for a tile of any machine.
constexpr std::int64_t tile_bytes = 1024;

}  // namespace

class StageInterpreter::Run {
 public:
  Run(const TaskState& state, const Machines& machines, Strand* strands, std::byte* tiles)
      : state_(state), machines_(machines), strands_(strands), tiles_(tiles) {}

  void all(const std::vector<Action>& actions) const {
    for (const Action& action : actions)
      std::visit(*this, static_cast<const Action::variant&>(action));
  }

  void operator()(const BlockLoop& loop) const {
    const Blocking::Axis& axis = state_.schedule.blocking.axes[loop.axis];
    TaskState::Cursor& cursor = state_.cursors[loop.axis];
    // A reduction may loop over an axis again, inside another loop over it.
    const TaskState::Cursor outer = cursor;
    const std::int64_t extent = loop.count < 0 ? axis.extent : *block<std::int64_t>(loop.count);
    require(extent > 0 || !loop.needs_trips, state_.program.name,
            " asks for the position of the extreme of an empty range");
    require(extent <= std::int64_t{1} << 40, state_.program.name, " has a loop of ", extent,
            " steps");
    const std::int64_t trips = ceil_div(std::max<std::int64_t>(extent, 0), axis.block);
    const std::int64_t first = loop.is_outer ? trips * cursor.part / axis.parts : 0;
    const std::int64_t last = loop.is_outer ? trips * (cursor.part + 1) / axis.parts : trips;
    for (std::int64_t trip = first; trip < last; ++trip) {
      cursor.start = (loop.backwards ? first + last - 1 - trip : trip) * axis.block;
      cursor.count = std::min(axis.block, extent - cursor.start);
      all(loop.body);
    }
    cursor = outer;
  }

  void operator()(const Periodically& action) const {
    std::int64_t& visits = *block<std::int64_t>(action.counter);
    if (++visits < action.period) return;
    visits = 0;
    all(action.body);
  }

  void operator()(const Point& point) const {
    std::byte* data = state_.arrays[point.array] + point.offset;
    for (const auto& [axis, step] : point.steps) data += state_.cursors[axis].start * step;
    if (point.time >= 0)
      data += (state_.cursors[point.time].start + point.turn) % 2 * point.ring_stride;
    state_.views[point.buffer].data = data;
    // The address is an integer because it may lie outside the array.
    const std::uintptr_t ahead = reinterpret_cast<std::uintptr_t>(data) + point.ahead;
    for (std::int64_t line = 0; line < point.bytes_ahead; line += alignment)
      __builtin_prefetch(reinterpret_cast<const void*>(ahead + line));  // NOLINT(*-no-int-to-ptr)
  }

  void operator()(const Transfer& transfer) const { run_transfer(transfer, state_, machines_); }

  void operator()(const Enumerate& enumerate) const {
    auto* positions = block<std::int64_t>(enumerate.buffer);
    const TaskState::Cursor& cursor = state_.cursors[enumerate.axis];
    std::iota(positions, positions + cursor.count, cursor.start);
  }

  void operator()(const Convert& convert) const {
    const std::vector<int>& axes = buffer(convert.to).axes;
    const std::int64_t count = state_.lanes(axes);
    state_.for_each_position(axes, 1, [&] {
      std::byte* to = state_.at(convert.to);
      convert.first(state_.at(convert.from), 1, convert.second != nullptr ? state_.row : to, 1,
                    count);
      if (convert.second != nullptr) convert.second(state_.row, 1, to, 1, count);
    });
  }

  void operator()(const Fill& fill) const {
    const Buffer& filled = buffer(fill.buffer);
    if (fill.bits == 0) {
      std::memset(block<std::byte>(fill.buffer), 0, filled.elements * size_of(filled.lane));
    } else if (filled.lane == DType::f32) {
      std::fill_n(block<float>(fill.buffer), filled.elements,
                  std::bit_cast<float>(static_cast<std::uint32_t>(fill.bits)));
    } else {
      std::fill_n(block<std::uint64_t>(fill.buffer), filled.elements, fill.bits);
    }
  }

  void operator()(const Fold& fold) const {
    const Buffer& to = buffer(fold.to);
    machines_.of(to.lane).fold(fold.primitive, block<std::byte>(fold.to),
                               block<std::byte>(fold.from), to.elements);
  }

  void operator()(const Carry& carry) const {
    machines_.add_widely()(block<double>(carry.to), block<float>(carry.from),
                           buffer(carry.to).elements);
  }

  void operator()(const Segment* segment) const {
    const Machine& machine = machines_.of(segment->lane);
    const std::vector<int>& axes = segment->axes;
    const std::int64_t group_bytes = machine.width * size_of(segment->lane);
    MachineRun run{segment->code.data(),
                   segment->code.data() + segment->code.size(),
                   strands_,
                   axes.size() > 1 ? state_.cursors[axes[1]].count : 1,
                   state_.lanes(axes),
                   machine.apply};
    state_.for_each_position(axes, 2, [&] {
      for (Strand* strand = strands_; const int operand : segment->operands) {
        if (operand < 0) {
          *strand++ = {
              tiles_ + (-1 - operand) * tile_bytes, 0, 0, {group_bytes, group_bytes}, false};
          continue;
        }
        const std::int64_t* strides = state_.views[operand].strides;
        const std::int64_t lane = axes.empty() ? 0 : strides[axes[0]];
        const std::int64_t row = axes.size() > 1 ? strides[axes[1]] : 0;
        run.shares_rows = run.shares_rows || (row == 0 && (lane != 0 || buffer(operand).is_wide));
        *strand++ = {axes.size() > 2 ? state_.at(operand) : state_.views[operand].data,
                     row,
                     lane,
                     {row, lane * machine.width},
                     lane == 0 && !buffer(operand).is_wide};
      }
      machine.run(run);
    });
  }

 private:
  const Buffer& buffer(int number) const { return state_.schedule.buffers[number]; }
  template <class T>
  T* block(int buffer) const {
    return reinterpret_cast<T*>(state_.views[buffer].data);
  }

  const TaskState& state_;
  const Machines& machines_;
  Strand* strands_;
  std::byte* tiles_;
};

StageInterpreter::StageInterpreter(std::shared_ptr<const Program> program, Schedule schedule,
                                   const Machines& machines)
    : program_(std::move(program)), schedule_(std::move(schedule)), machines_(machines) {
  std::int64_t longest = 1;
  for (const Blocking::Axis& axis : schedule_.blocking.axes)
    longest = std::max(longest, axis.block);
  reserve<std::byte*>(std::ssize(program_->arrays));
  cursors_ = reserve<TaskState::Cursor>(std::ssize(schedule_.blocking.axes));
  views_ = reserve<TaskState::View>(std::ssize(schedule_.buffers));
  strands_ = reserve<Strand>(schedule_.operands);
  offsets_ = reserve<std::int64_t>(longest);
  row_ = reserve<std::int64_t>(longest);
  tiles_ = reserve<std::byte>(schedule_.kept_tiles * tile_bytes);
  buffers_ = reserve<std::byte>(schedule_.bytes);
}

void StageInterpreter::run(std::int64_t task, std::int64_t chunk, std::byte* space) const {
  const std::vector<Blocking::Axis>& axes = schedule_.blocking.axes;
  const TaskState state{
      *program_,
      schedule_,
      {reinterpret_cast<TaskState::Cursor*>(space + cursors_), axes.size()},
      {reinterpret_cast<TaskState::View*>(space + views_), schedule_.buffers.size()},
      arrays_in(space),
      space + buffers_,
      reinterpret_cast<std::int64_t*>(space + offsets_),
      space + row_};
  for (std::size_t i = 0; i < axes.size(); ++i)
    state.cursors[i] = {0, axes[i].block, 0, axes[i].id == schedule_.blocking.time ? chunk : 0};
  // The outermost axis changes most slowly. A worker then has the same part of it in every stage,
  // and finds a chunk's states in its own cache.
  for (auto id = schedule_.blocking.outer.rbegin(); id != schedule_.blocking.outer.rend(); ++id) {
    const int i = schedule_.blocking.number_of(*id);
    state.cursors[i].part = task % axes[i].parts;
    task /= axes[i].parts;
  }
  for (std::size_t i = 0; i < schedule_.buffers.size(); ++i)
    state.views[i] = {state.memory + schedule_.buffers[i].offset,
                      schedule_.buffers[i].strides.data()};
  Run(state, machines_, reinterpret_cast<Strand*>(space + strands_), space + tiles_)
      .all(schedule_.actions);
}

}  // namespace tenon::detail::loops
