#pragma once

#include <tenon/op/registry.hpp>
#include <tenon/runtime/backend.hpp>

#include "engine/device.hpp"
#include "engine/engines.hpp"

namespace tenon::detail {

struct ControlNode;
struct Plan;

/// Compiles the parts of a composite operator, once its operands have sizes.
std::shared_ptr<const Plan> plan_composite(const ControlNode& node);

/// What all the plans of one program are made for.
struct Target {
  Target(std::vector<Backend> back_ends, Registry operators, bool optimises = true,
         decltype(&plan_composite) planner = &plan_composite);

  std::vector<Backend> devices;
  Registry registry;
  /// Whether the parts of an operator that is expanded for a run's sizes are optimised.
  bool optimise;
  /// Null in a program that links no pass.
  decltype(&plan_composite) plan_parts;
  /// The host's memory, which is null, and then each that some device has.
  std::vector<std::shared_ptr<const Device>> memories{nullptr};
  /// By device, the position of its memory.
  std::vector<int> memory_of;

  const Engines& engines(int device) const { return devices[device].engines(); }
};

}  // namespace tenon::detail
