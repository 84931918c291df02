#pragma once

/// Binding: turns an instruction on operands of particular sizes into the steps that run it.

#include "op/lowering.hpp"
#include "plan/plan.hpp"
#include "runtime/binding/staging.hpp"
#include "runtime/target.hpp"

namespace tenon::detail {

class Invocation;

/// What an instruction that holds plans does with them.
using Control = SharedClosure<Invocation&>;

/// It is immutable, so contexts may share one.
struct Binding {
  RecycledVector<Step> steps;
  /// If there is one, it runs after the steps.
  Control control;
  /// For a composite operator, the plan of its parts. `control` runs it as body 0.
  std::shared_ptr<const Plan> expansion;
  /// Those that the instruction's outputs get. Control flow may leave some to the run.
  RecycledVector<std::optional<Extent>> outputs;
  /// By memory.
  RecycledVector<std::int64_t> scratch_bytes;
  /// Whether the host takes part in what a device was given.
  bool waits = false;

  /// The kinds of its calls.
  RecycledVector<std::string_view> calls;
  /// The arithmetic and the memory traffic, for a profile. That of a user's kernel or of a body is
  /// not counted.
  double flops = 0;
  std::int64_t bytes = 0;
};

/// Whether a device cannot run it. A formula with a CPU kernel attached is still a formula.
bool needs_host(const Op& op, const Target& target, int device);

/// The extents of the outputs, as far as the operator's rules tell them. Throws if the inputs do
/// not suit it.
RecycledVector<std::optional<Extent>> infer_extents(const PlanInstruction& instruction,
                                                    const Op& op,
                                                    std::span<const std::optional<Extent>> inputs,
                                                    const Registry& registry);

/// `op` is the instruction's operator, with no attribute left open.
std::shared_ptr<const Binding> make_binding(const Target& target,
                                            const PlanInstruction& instruction, const Op& op,
                                            std::span<const std::optional<Extent>> inputs,
                                            RecycledVector<std::optional<Extent>> outputs,
                                            OpenLowering* open = nullptr);

/// Whether one binding serves every run.
bool has_fixed_sizes(const PlanInstruction& instruction, const Op& op);
std::shared_ptr<const Binding> fixed_binding(const Target& target,
                                             const PlanInstruction& instruction, const Op& op);
/// Gives such an instruction that binding, and its plan the scratch space for it.
void bind_once(const Target& target, Plan& plan, PlanInstruction& instruction, const Op& op);

}  // namespace tenon::detail
