/// A loop. Its body reads the carried values where the last iteration left them, and writes the
/// next ones to the other of two slots, so nothing is copied between iterations. On the host it
/// writes each row of a stack in place too.

#include "core/limits.hpp"
#include "ops/control/control.hpp"
#include "runtime/binding/control.hpp"

namespace tenon::detail {
namespace {

class BoundLoop {
 public:
  BoundLoop(const ControlNode& node, Binding& binding)
      : starts_(node.operands.input(0).address),
        limit_(node.operands.input(1).address),
        carried_(node.op.as<ops::Loop>()->carried),
        can_break_(!never_breaks(*node.op.as<ops::Loop>()->body)),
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

    // What has a size already needs no memory beyond the scratch.
    const std::vector<NamedPlace>& results = node.instruction.bodies[0]->outputs;
    for (std::size_t i = 0; i < 2 * results.size(); ++i) {
      const Place& result = results[i / 2].place;
      const bool is_carried = i / 2 >= body_controls && i / 2 < body_controls + carried_;
      const bool is_used = is_carried || (i % 2 == 0 && (i == 0 || !is_on_host_));
      std::int64_t bytes = result.is_open() || !is_used ? 0 : result.type.byte_size();
      if (result.is_open() && is_carried) {
        const Operand& first = arguments_[i / 2 - body_controls];
        bytes = first.size() * size_of(first.dtype);
      }
      rooms_.push_back({node.scratch().allocate(bytes), bytes});
    }
    workspace_ = node.workspace_for(node.instruction.bodies);
  }

  void operator()(Invocation& caller) const {
    const Frame& frame = caller.frame();
    Activation& body = caller.body(0, workspace_);
    for (std::size_t i = 0; i < rooms_.size(); ++i) {
      caller.slot(i).lend(frame.at(rooms_[i].address), rooms_[i].bytes);
    }
    give(body, 0, frame, trip_);
    for (std::size_t i = 0; i < arguments_.size(); ++i)
      give(body, body_controls + i, frame, arguments_[i]);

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
      goes_on = caller.read<bool>(caller.slot(0).data());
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
  Slot& slot_for(const Invocation& caller, std::size_t result, std::int64_t trip) const {
    const bool alternates = result >= body_controls && !is_stacked(result);
    return caller.slot(2 * result + (alternates ? trip % 2 : 0));
  }

  /// Where a stack has the result of this iteration.
  static std::byte* row(const Invocation& caller, std::size_t result, const Extent& slice,
                        std::int64_t trip) {
    const std::size_t output = result - body_controls;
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
      return caller.reserve(slot_for(caller, i, trip), extent.bytes());
    });
    for (std::size_t i = body_controls; i < body.plan().outputs.size(); ++i) {
      const Extent& extent = body.output_extent(i);
      std::byte* data = slot_for(caller, i, trip).data();
      if (!is_stacked(i)) {
        give(body, i, data, extent.dtype, extent.shape);
      } else if (!is_on_host_) {
        caller.copy(row(caller, i, extent, trip), data, extent.bytes());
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
        caller.output(output, empty_stack_of(caller, plan.outputs[i].place));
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
  /// If it cannot, a device need not be waited for.
  bool can_break_;
  bool is_on_host_;
  RecycledVector<Operand> arguments_;
  Operand trip_;
  Step reset_trip_;
  Step advance_trip_;
  /// Two for each output of the body.
  RecycledVector<Room> rooms_;
  RecycledVector<std::int64_t> workspace_;
};

}  // namespace

Control bind_loop(const ControlNode& node, Binding& binding) { return BoundLoop(node, binding); }

}  // namespace tenon::detail
