#pragma once

#include <tenon/runtime/program.hpp>

#include "engine/device.hpp"
#include "engine/engines.hpp"

namespace tenon::detail {

/// The first of every plan's memories.
inline constexpr int host_memory = 0;

/// The work of one node.
struct Task {
  std::string label;
  std::vector<Step> steps;
  /// Whose frame it runs on.
  int memory = host_memory;
  /// For a profile. The operations of a user's kernel or a subgraph are not known.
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

/// A run's buffers are the arena, then the inputs, the outputs and the variables. Each memory has
/// an arena of its own, and each of the others is in one memory.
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
  /// By variable.
  std::vector<Tensor> initial_values;
  /// By input: the values that it was compiled for, where shapes depend on them.
  std::vector<Tensor> fixed_inputs;
  std::vector<Task> tasks;
  std::vector<Memory> memories;
  /// The inputs', the outputs' and the variables'.
  std::vector<Buffer> buffers;
  /// The labels of the nodes that were placed on a device, but run on the host.
  std::vector<std::string> fallbacks;
  /// A device that does all of a run without the host, so that the run can be recorded.
  std::optional<int> sole_device;
};

/// Throws unless there is a tensor that fits each of `expected`. `role` is "input", say.
void check_tensors(std::string_view role, const std::vector<NamedType>& expected,
                   std::span<const Tensor> tensors);

}  // namespace tenon::detail
