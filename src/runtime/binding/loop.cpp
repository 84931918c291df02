/// A loop. Nothing is copied between its iterations. Each carried value is in a slot, and the body
/// leaves the next one either in a spare slot, or in the slot of any carried value: it may pass
/// that on as it is, or overwrite it. The slots then change places. So with
///
///     (old, u) -> (u, step(old, u))
///
/// the step overwrites `old`, and two buffers take turns. On the host, the body writes each row of
/// a stack in place too.

#include <numeric>

#include "core/limits.hpp"
#include "ops/control/control.hpp"
#include "runtime/binding/control.hpp"

namespace tenon::detail {
namespace {

/// The slots for an output of the body: where it is written, and where a carried one is read.
constexpr std::size_t spare_slot(std::size_t result) { return 2 * result; }
constexpr std::size_t current_slot(std::size_t result) { return 2 * result + 1; }

/// The input in whose memory the body leaves a carried result, if any.
std::optional<std::size_t> input_holding(const Plan& body, std::size_t result) {
  const Place& place = body.outputs[result].place;
  if (!place.is_sized_ahead || place.address.buffer >= body.first_output_buffer()) return {};
  return place.address.buffer - first_input_buffer;
}

/// Whether the body overwrites an input, or passes its memory on.
bool takes_over(const Plan& body, std::size_t input) {
  const auto is_there = [&](const Place& place) {
    return place.address == body.inputs[input].place.address;
  };
  const auto writes_it = [&](const PlanInstruction& each) {
    return std::ranges::any_of(each.outputs, is_there);
  };
  return std::ranges::any_of(body.instructions, writes_it) ||
         std::ranges::any_of(body.outputs, is_there, &NamedPlace::place);
}

class BoundLoop {
 public:
  BoundLoop(const ControlNode& node, Binding& binding)
      : starts_(node.operands.input(0).address),
        limit_(node.operands.input(1).address),
        carried_(node.op.as<ops::Loop>()->carried),
        first_joined_(node.instruction.bodies[0]->outputs.size() - node.op.as<ops::Loop>()->joined),
        can_break_(node.instruction.can_break),
        is_on_host_(node.instruction.memory == host_memory) {
    require(node.operands.input(0).size() == 1 && node.operands.input(1).size() == 1,
            "the condition and the limit must have one element");
    binding.waits = !is_on_host_ && (can_break_ || !starts_.constant || !limit_.constant);
    for (int i = loop_controls; i < node.operands.input_count(); ++i) {
      Operand argument = node.operands.input(i);
      const bool is_carried = arguments_.size() < carried_;
      if (is_carried) argument.address = node.engines().resident(argument);
      arguments_.push_back(is_carried ? argument : as_argument(argument));
    }

    StepBuilder work(node);
    trip_ = work->temporary(DType::i64, {});
    if (!is_on_host_) {
      work->copy(constant_operand(Tensor(DType::i64, {})), trip_);
      reset_trip_ = work.take();
      work->map(Traced::input(0, DType::i64) + 1, std::array{trip_}, trip_);
      advance_trip_ = work.take();
    }

    plan_slots(*node.instruction.bodies[0], node.scratch());
    workspace_ = node.workspace_for(node.instruction.bodies);
  }

  void operator()(Invocation& caller) const {
    const Frame& frame = caller.frame();
    Activation& body = caller.body(0, workspace_);
    for (std::size_t i = 0; i < rooms_.size(); ++i) {
      caller.slot(i).lend(frame.at(rooms_[i].address), rooms_[i].bytes);
    }
    give(body, 0, frame, trip_);
    for (std::size_t i = 0; i < arguments_.size(); ++i) give_argument(caller, body, i);

    const auto most = caller.read<std::int64_t>(limit_);
    if (!is_on_host_) reset_trip_(frame);
    std::int64_t trip = 0;
    for (bool goes_on = caller.read<bool>(starts_); goes_on && trip < most; ++trip) {
      check_limit(caller.limits(), &Limits::loop_trips, can_break_ ? trip + 1 : most);
      if (is_on_host_) *frame.at<std::int64_t>(trip_.address) = trip;
      iterate(caller, body, trip);
      if (!is_on_host_) advance_trip_(frame);
      if (!can_break_) continue;
      require(body.output_extent(0).bytes() == 1, "its body's condition must have one element");
      goes_on = caller.read<bool>(caller.slot(spare_slot(0)).data());
    }
    finish(caller, body, trip);
  }

 private:
  /// Where a slot starts out.
  struct Room {
    Address address;
    std::int64_t bytes;
  };

  bool is_stacked(std::size_t result) const { return result >= body_controls + carried_; }

  void plan_slots(const Plan& body, Scratch& scratch) {
    // What has a size already needs no memory beyond the scratch.
    const auto add_room = [&](std::size_t i, bool is_used) {
      const Place& result = body.outputs[i].place;
      std::int64_t bytes = is_used && !result.is_open() ? result.type.byte_size() : 0;
      if (is_used && result.is_open() && i >= body_controls && !is_stacked(i)) {
        bytes = arguments_[i - body_controls].size() * size_of(arguments_[i - body_controls].dtype);
      }
      rooms_.push_back({scratch.allocate(bytes), bytes});
    };
    for (std::size_t i = 0; i < body.outputs.size(); ++i) {
      const bool is_carried = i >= body_controls && !is_stacked(i);
      holders_.push_back(is_carried ? input_holding(body, i) : std::nullopt);
      is_taken_over_.push_back(is_carried && takes_over(body, i));
      add_room(i, is_stacked(i) ? !is_on_host_ : !holders_[i]);
      add_room(i, is_carried);
    }
    // `origins[s]` is the slot that the buffer now in slot `s` was in during the iteration.
    RecycledVector<std::size_t> origins(rooms_.size());
    std::iota(origins.begin(), origins.end(), 0);
    for (std::size_t i = body_controls; !is_stacked(i); ++i) {
      const std::size_t now = std::ranges::find(origins, written_slot(i)) - origins.begin();
      if (now == current_slot(i)) continue;
      std::swap(origins[now], origins[current_slot(i)]);
      swaps_.emplace_back(now, current_slot(i));
    }
  }

  std::size_t written_slot(std::size_t result) const {
    const std::optional<std::size_t>& holder = holders_[result];
    return holder ? current_slot(*holder) : spare_slot(result);
  }

  /// The caller's memory is not the body's to take over, so that gets a copy.
  void give_argument(const Invocation& caller, Activation& body, std::size_t i) const {
    const Operand& argument = arguments_[i];
    const std::size_t input = body_controls + i;
    std::byte* data = caller.frame().at(argument.address);
    if (i < carried_ && is_taken_over_[input]) {
      const std::int64_t bytes = argument.size() * size_of(argument.dtype);
      std::byte* own = caller.reserve(caller.slot(current_slot(input)), bytes);
      caller.copy(own, std::exchange(data, own), bytes);
    }
    give(body, input, data, argument.dtype, argument.shape);
  }

  /// Where a joined output has the result of this iteration.
  static std::byte* end_of(const Invocation& caller, std::size_t output, const Extent& part,
                           std::int64_t trip) {
    require(part.shape.size() == 1 && caller.expected(output) == nullptr,
            "it can join only vectors");
    const std::int64_t before = trip > 0 ? caller.produced(output).shape[0] : 0;
    const std::int64_t bytes = before * size_of(part.dtype);
    return caller.output(output, {part.dtype, {before + part.shape[0]}}, bytes) + bytes;
  }

  /// Where a stack has the result of this iteration.
  std::byte* row(const Invocation& caller, std::size_t result, const Extent& slice,
                 std::int64_t trip) const {
    const std::size_t output = result - body_controls;
    if (result >= first_joined_) return end_of(caller, output, slice, trip);
    const Extent* whole = caller.expected(output);
    const std::int64_t length = whole != nullptr ? whole->shape[0] : trip + 1;
    require(trip < length, "it must stop after ", length, " iterations");
    const Extent stack{slice.dtype, Ints{length} + slice.shape};
    if (whole == nullptr && trip > 0) {
      const Ints& earlier = caller.produced(output).shape;
      if (earlier.slice(1, earlier.size()) != slice.shape) {
        fail("it cannot stack ", TensorType{slice.dtype, earlier.slice(1, earlier.size())}, " and ",
             slice.type());
      }
    }
    return caller.output(output, stack, trip * slice.bytes()) + trip * slice.bytes();
  }

  void iterate(const Invocation& caller, Activation& body, std::int64_t trip) const {
    // A device's kernels need an alignment that a row may lack.
    run_body(caller, body, [&](std::size_t i, const Extent& extent) {
      if (is_stacked(i) && is_on_host_) return row(caller, i, extent, trip);
      return caller.reserve(caller.slot(written_slot(i)), extent.bytes());
    });
    for (const auto& [a, b] : swaps_) std::swap(caller.slot(a), caller.slot(b));
    for (std::size_t i = body_controls; i < body.plan().outputs.size(); ++i) {
      const Extent& extent = body.output_extent(i);
      if (!is_stacked(i)) {
        give(body, i, caller.slot(current_slot(i)).data(), extent.dtype, extent.shape);
      } else if (!is_on_host_) {
        caller.copy(row(caller, i, extent, trip), caller.slot(spare_slot(i)).data(),
                    extent.bytes());
      }
    }
  }

  void finish(const Invocation& caller, Activation& body, std::int64_t trips) const {
    const Plan& plan = body.plan();
    for (std::size_t i = body_controls; i < plan.outputs.size(); ++i) {
      const std::size_t output = i - body_controls;
      if (!is_stacked(i)) {
        const Extent last = trips > 0 ? body.output_extent(i)
                                      : Extent{arguments_[output].dtype, arguments_[output].shape};
        caller.copy(caller.output(output, last), body.address(plan.inputs[i].place), last.bytes());
      } else if (const Extent* whole = caller.expected(output)) {
        require(trips == whole->shape[0], "it ran ", trips, " iterations, not ", whole->shape[0]);
      } else if (trips == 0) {
        Extent none = empty_stack_of(caller, plan.outputs[i].place);
        if (i >= first_joined_) none.shape = {0};
        caller.output(output, none);
      }
    }
  }

  /// Sizes that only an iteration could tell are 0.
  static Extent empty_stack_of(const Invocation& caller, const Place& slice) {
    Extent stack{slice.type.element(), {0}};
    for (const Dim& dim : slice.type.shape) {
      stack.shape.push_back(example_of(Shape{dim}) ? caller.evaluate(dim) : 0);
    }
    return stack;
  }

  Address starts_;
  Address limit_;
  std::size_t carried_;
  /// Among the outputs of the body.
  std::size_t first_joined_;
  /// If it cannot, a device need not be waited for.
  bool can_break_;
  bool is_on_host_;
  RecycledVector<Operand> arguments_;
  Operand trip_;
  Step reset_trip_;
  Step advance_trip_;
  /// Two for each output of the body.
  RecycledVector<Room> rooms_;
  /// For each output of the body: `input_holding`, and whether it `takes_over` that input.
  RecycledVector<std::optional<std::size_t>> holders_;
  RecycledVector<bool> is_taken_over_;
  /// The exchanges of slots that bring each next value to its current slot.
  RecycledVector<std::pair<std::size_t, std::size_t>> swaps_;
  RecycledVector<std::int64_t> workspace_;
};

}  // namespace

Control bind_loop(const ControlNode& node, Binding& binding) { return BoundLoop(node, binding); }

}  // namespace tenon::detail
