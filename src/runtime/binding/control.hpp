#pragma once

/// Binds the instructions that run other plans: branches, loops, tiles, and composite operators
/// that could not be expanded until their sizes were known.

#include "runtime/activation.hpp"

namespace tenon::detail {

/// An instruction on its way to a binding.
struct ControlNode {
  const Target& target;
  const PlanInstruction& instruction;
  const Op& op;
  const Lowering& operands;
  Arenas& arenas;

  const Engines& engines() const { return target.engines(instruction.device); }
  Scratch& scratch() const { return arenas[instruction.memory]; }
  /// Sets aside a workspace that is large enough for any of these, and returns its offset in the
  /// scratch of each memory.
  RecycledVector<std::int64_t> workspace_for(
      std::span<const std::shared_ptr<const Plan>> plans) const;
};

void bind_control(const ControlNode& node, Binding& binding);
Control bind_loop(const ControlNode& node, Binding& binding);
Control bind_tiles(const ControlNode& node);

/// An operand as a body is given it. A constant is part of the body, and is not held here too.
Operand as_argument(const Operand& operand);

void give(Activation& body, std::size_t input, std::byte* data, DType dtype, const Ints& shape);
inline void give(Activation& body, std::size_t input, const Frame& frame, const Operand& operand) {
  give(body, input, frame.at(operand.address), operand.dtype, operand.shape);
}

/// Runs a body that has its inputs. `place(i, extent)` returns where an output is to go.
template <class PlaceOutput>
void run_body(const Invocation& caller, Activation& body, const PlaceOutput& place) {
  const std::vector<NamedPlace>& outputs = body.plan().outputs;
  body.bind();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].place.is_sized_ahead)
      body.address(outputs[i].place) = place(i, body.output_extent(i));
  }
  body.run();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].place.is_sized_ahead) continue;
    const Extent& extent = body.output_extent(i);
    caller.copy(place(i, extent), body.result(i), extent.bytes());
  }
}

/// Collects engine calls, and prepares them as steps.
class StepBuilder {
 public:
  explicit StepBuilder(const ControlNode& node)
      : scratch_(node.scratch()), engines_(node.engines()), work_({}, {}, scratch_, calls_) {}

  Lowering* operator->() { return &work_; }

  /// The calls since the last time, as one step.
  Step take();

 private:
  Scratch& scratch_;
  const Engines& engines_;
  RecycledVector<Call> calls_;
  Lowering work_;
};

}  // namespace tenon::detail
