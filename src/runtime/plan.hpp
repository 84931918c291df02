#pragma once

/// What a `Program` holds: the steps to run, and the memory that a `Context` must provide for them.

#include <tenon/runtime/program.hpp>

#include "engine/device.hpp"
#include "engine/engines.hpp"

namespace tenon::detail {

/// The position of the host's memory in `Plan::memories`. Those of devices follow it.
inline constexpr int host_memory = 0;

/// The work of one node.
struct Task {
  std::string label;
  std::vector<Step> steps;
  /// The position in `Plan::memories` of the memory that holds its operands.
  int memory = host_memory;
  /// The arithmetic and the memory traffic, for a profile. That of a user's kernel or of a subgraph
  /// is not counted.
  double flops = 0;
  std::int64_t bytes = 0;

  void run(const Frame& frame) const {
    if (frame.queue != nullptr) frame.queue->task = &label;
    within([&]() -> const std::string& { return label; },
           [&] {
             for (const Step& step : steps) step(frame);
           });
  }
};

/// A step addresses memory by the number of a buffer and an offset. Buffer 0 is the arena, of which
/// the host and each device have their own. The inputs, the outputs and the variables follow it.
struct Plan {
  struct Memory {
    /// Null for the host.
    std::shared_ptr<const Device> device;
    std::int64_t arena_bytes = 0;
  };
  struct Buffer {
    int memory = host_memory;
    std::int64_t bytes = 0;
  };

  std::vector<NamedType> inputs;
  std::vector<NamedType> outputs;
  std::vector<NamedType> variables;
  /// One for each variable.
  std::vector<Tensor> initial_values;
  /// If shapes depend on the values of an input, this holds the values that the plan was compiled
  /// for, at that input's position. It is empty if there is no such input.
  std::vector<Tensor> fixed_inputs;
  std::vector<Task> tasks;
  std::vector<Memory> memories;
  /// One for each input, then each output, then each variable.
  std::vector<Buffer> buffers;
  /// The labels of the nodes that were placed on a device, but run on the host.
  std::vector<std::string> fallbacks;
  /// The memory of a device that does all of a run without the host. Such a run can be captured and
  /// replayed, as a CUDA graph is.
  std::optional<int> sole_device;
};

/// Throws unless there is a tensor that fits each of `expected`. `role` is "input", say.
void check_tensors(std::string_view role, const std::vector<NamedType>& expected,
                   std::span<const Tensor> tensors);

}  // namespace tenon::detail
