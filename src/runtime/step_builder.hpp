#pragma once

/// What the nodes that run a body many times share.

#include <utility>

#include "op/lowering.hpp"
#include "runtime/plan.hpp"

namespace tenon::detail {

/// Lowers a graph between inputs and outputs at these addresses, into what is left of the scratch.
using LowerBody = std::function<std::vector<Task>(const Graph& body, std::vector<Address> inputs,
                                                  std::vector<Address> outputs)>;

/// A step on the part of a tensor that begins at `start` along some axis.
using PartStep = std::function<void(const Frame&, std::int64_t start)>;

/// Collects engine calls, and prepares them as steps.
class StepBuilder {
 public:
  StepBuilder(Scratch& scratch, const Engines& engines)
      : scratch_(scratch), engines_(engines), work_({}, {}, scratch, calls_) {}

  Lowering* operator->() { return &work_; }

  /// The calls since the last time, as one step.
  Step take() {
    std::vector<Step> steps;
    for (const Call& call : std::exchange(calls_, {})) {
      steps.push_back(engines_.prepare(call, scratch_));
    }
    return [steps = std::move(steps)](const Frame& frame) {
      for (const Step& step : steps) step(frame);
    };
  }

  /// A part of a tensor, for calls that `take_along` will move. It is at the start of buffer 1.
  static Operand moving_part(Operand whole, std::int64_t axis, std::int64_t length) {
    whole.address = {.buffer = 1};
    return sliced(whole, axis, 0, length);
  }

  /// Like `take`, for calls on a moving part and scratch space.
  PartStep take_along(const Operand& whole, std::int64_t axis) {
    const std::int64_t stride = whole.strides[axis] * size_of(whole.dtype);
    return [stride, address = whole.address, step = take()](Frame frame, std::int64_t start) {
      const std::array buffers{frame.buffers[0], frame.at(address) + start * stride};
      frame.buffers = buffers.data();
      step(frame);
    };
  }

 private:
  Scratch& scratch_;
  const Engines& engines_;
  std::vector<Call> calls_;
  Lowering work_;
};

}  // namespace tenon::detail
