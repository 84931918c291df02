#include "runtime/binding/bind.hpp"

#include <algorithm>

#include <tenon/ops/structural.hpp>

#include "engine/work.hpp"
#include "graph/infer.hpp"
#include "graph/open_sizes.hpp"
#include "op/body.hpp"
#include "runtime/binding/control.hpp"
#include "runtime/binding/kernel_step.hpp"
#include "runtime/chains.hpp"
#include "runtime/device_passes.hpp"
#include "runtime/named_calls.hpp"

namespace tenon::detail {
namespace {

/// In the order of `Call`.
constexpr std::string_view call_names[] = {"map",
                                           "copy",
                                           "gather",
                                           "scatter",
                                           "reduce",
                                           "matmul",
                                           "conv",
                                           "conv_transpose",
                                           "conv_weights",
                                           "pool",
                                           "unpool",
                                           "scan",
                                           "loops",
                                           "narrow_product",
                                           "integer_product",
                                           "dynamic_quantise"};
static_assert(std::size(call_names) == std::variant_size_v<Call>);

Located located(const Place& place, const Extent& extent) {
  return {{place.address, extent.dtype, extent.shape}, place.memory};
}

BuiltinKernel builtin_kernel(const Op& op, const Backend& backend) {
  const DevicePasses* passes = backend.device_passes();
  return passes != nullptr ? passes->kernel_of(op) : nullptr;
}

class Binder {
 public:
  Binder(const Target& target, const PlanInstruction& instruction, const Op& op,
         std::span<const std::optional<Extent>> inputs, Binding& binding, OpenLowering* open)
      : target_(target),
        instruction_(instruction),
        op_(op),
        inputs_(inputs),
        binding_(binding),
        open_(open),
        engines_(target.engines(instruction.device)),
        arenas_(target.memories.size(), Scratch(0)) {}

  void run() {
    const int home = instruction_.memory;
    const bool falls_back = home != host_memory && needs_host(op_, target_, instruction_.device);
    const int site = falls_back ? host_memory : home;
    Staging staging(home, site, arenas_);
    RecycledVector<Step> steps;
    if (op_.is<ops::Copy>() && !staging.is_at_hand(input(0))) {
      staging.transfer(input(0), output(0));
    } else {
      steps = lower(site, stage(staging));
    }
    binding_.waits = binding_.waits || falls_back || staging.transfers();
    binding_.steps = staging.around(std::move(steps));
    for (const Scratch& each : arenas_) binding_.scratch_bytes.push_back(each.end());
    binding_.bytes = traffic();
  }

 private:
  Located input(std::size_t i) const {
    const std::optional<Place>& place = instruction_.inputs[i];
    const std::optional<Extent>& extent = inputs_[i];
    if (!place || !extent) fail("input ", i, " was not given");
    return located(*place, *extent);
  }
  /// One that is left to the run has no elements here.
  Located output(std::size_t i) const {
    return located(instruction_.outputs[i], binding_.outputs[i].value_or(Extent{.shape = {0}}));
  }

  /// A node that only moves data reads no more than it writes.
  std::int64_t traffic() const {
    const auto total = [](std::span<const std::optional<Extent>> extents) {
      std::int64_t bytes = 0;
      for (const std::optional<Extent>& each : extents) bytes += each ? each->bytes() : 0;
      return bytes;
    };
    const std::int64_t written = total(binding_.outputs);
    return written + (binding_.flops > 0 ? total(inputs_) : std::min(total(inputs_), written));
  }

  NodeOperands stage(Staging& staging) const {
    NodeOperands operands;
    operands.inputs.resize(inputs_.size());
    for (int i = 0; i < std::ssize(inputs_); ++i) {
      if (!inputs_[i]) continue;
      const bool writes = op_.sig().input(i).access == Port::Access::mutated;
      operands.inputs[i] = writes ? staging.update(input(i)) : staging.read(input(i));
    }
    for (std::size_t i = 0; i < binding_.outputs.size(); ++i) {
      operands.outputs.push_back(staging.write(output(i)));
    }
    return operands;
  }

  /// Whether running it would change nothing.
  bool is_idle() const {
    const auto is_empty = [](const std::optional<Extent>& each) {
      return each && each->bytes() == 0;
    };
    return !binding_.outputs.empty() && std::ranges::all_of(binding_.outputs, is_empty) &&
           !instruction_.has_effects;
  }

  std::optional<Shortcut> shortcut_for(const Lowering& node, const Shortcuts& shortcuts) const {
    if (const CpuShortcuts* cpu = shortcuts.for_cpu()) {
      std::optional<Shortcut> chain = chain_for(op_, node, *cpu);
      return chain ? chain : named_call_on_cpu(op_, node);
    }
    const DevicePasses* device = target_.devices[instruction_.device].device_passes();
    return device != nullptr ? device->named_call(op_, node) : std::nullopt;
  }

  RecycledVector<Step> lower(int site, NodeOperands operands) {
    if (is_idle()) return {};
    const Registry& registry = target_.registry;
    const Body body = body_of(op_, registry);
    Scratch& host_scratch = arenas_[host_memory];
    if (site != host_memory && has_device_kernel(op_, registry)) {
      binding_.calls = {"kernel"};
      return {device_kernel_step(op_, registry, operands, engines_, host_scratch)};
    }
    if (site == host_memory && body == Body::kernel) {
      binding_.calls = {"kernel"};
      return {host_kernel_step(op_, registry, operands, engines_, host_scratch)};
    }

    Scratch& scratch = arenas_[site];
    if (const BuiltinKernel kernel = builtin_kernel(op_, target_.devices[instruction_.device])) {
      binding_.calls = {"kernel"};
      return {kernel(op_, operands, engines_, scratch, binding_.waits)};
    }
    RecycledVector<Call> calls;
    Lowering node(operands.inputs, operands.outputs, scratch, calls, registry.limits(), open_,
                  site != host_memory);
    const Shortcuts* shortcuts = engines_.shortcuts();
    if (shortcuts != nullptr &&
        std::ranges::all_of(binding_.outputs, &std::optional<Extent>::has_value)) {
      if (const std::optional<Shortcut> call = shortcut_for(node, *shortcuts)) {
        binding_.calls = {"whole"};
        binding_.flops = count_flops(*call);
        return {shortcuts->prepare(*call, scratch)};
      }
    }
    if (instruction_.kind != PlanInstruction::Kind::call || body == Body::composition) {
      bind_control({target_, instruction_, op_, node, arenas_}, binding_);
    } else if (const auto* constant = op_.as<Constant>()) {
      node.copy(constant_operand(constant->value), node.output(0));
    } else {
      require(body != Body::none, "its operator has no body to run");
      node.lower(op_, std::move(operands.inputs), std::move(operands.outputs));
    }
    RecycledVector<Step> steps;
    steps.reserve(calls.size());
    for (const Call& call : calls) {
      binding_.calls.push_back(call_names[call.index()]);
      binding_.flops += count_flops(call);
      steps.push_back(engines_.prepare(call, scratch));
    }
    return steps;
  }

  const Target& target_;
  const PlanInstruction& instruction_;
  const Op& op_;
  std::span<const std::optional<Extent>> inputs_;
  Binding& binding_;
  OpenLowering* open_;
  const Engines& engines_;
  Arenas arenas_;
};

}  // namespace

Target::Target(std::vector<Backend> back_ends, Registry operators, bool optimises,
               decltype(&plan_composite) planner)
    : devices(std::move(back_ends)),
      registry(std::move(operators)),
      optimise(optimises),
      plan_parts(planner) {
  require(!devices.empty(), "a program needs a back end");
  for (const Backend& backend : devices) {
    const std::shared_ptr<const Device> device = backend.engines().device();
    const auto known = std::ranges::find(memories, device);
    memory_of.push_back(static_cast<int>(known - memories.begin()));
    if (known == memories.end()) memories.push_back(device);
  }
}

bool needs_host(const Op& op, const Target& target, int device) {
  if (builtin_kernel(op, target.devices[device]) != nullptr) return false;
  const Registry& registry = target.registry;
  const Op bound(op.record());
  return body_of(bound, registry) == Body::kernel && op.record().trace == nullptr &&
         op.record().lower == nullptr && !has_device_kernel(bound, registry);
}

RecycledVector<std::optional<Extent>> infer_extents(const PlanInstruction& instruction,
                                                    const Op& op,
                                                    std::span<const std::optional<Extent>> inputs,
                                                    const Registry& registry) {
  RecycledVector<std::optional<TensorType>> given(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (const std::optional<Extent>& input = inputs[i]) given[i] = input->type();
  }
  RecycledVector<TensorType> stated;
  for (const Place& output : instruction.outputs) {
    stated.push_back(output.is_open() ? TensorType{output.type.dtype} : output.type);
  }
  const Inference types = infer_types(op, {std::move(given), std::move(stated)}, registry);
  RecycledVector<std::optional<Extent>> extents(instruction.outputs.size());
  for (int i = 0; i < types.output_count(); ++i) {
    const TensorType& type = types.output_type(i);
    if (type.is_static()) extents[i] = {type.element(), type.shape.sizes()};
  }
  return extents;
}

std::shared_ptr<const Binding> make_binding(const Target& target,
                                            const PlanInstruction& instruction, const Op& op,
                                            std::span<const std::optional<Extent>> inputs,
                                            RecycledVector<std::optional<Extent>> outputs,
                                            OpenLowering* open) {
  const auto binding = make_recycled<Binding>();
  binding->outputs = std::move(outputs);
  const bool holds_plans = instruction.kind != PlanInstruction::Kind::call ||
                           body_of(op, target.registry) == Body::composition;
  require(holds_plans || std::ranges::all_of(binding->outputs, &std::optional<Extent>::has_value),
          "its shape rule does not tell the shape and type of each output");
  Binder(target, instruction, op, inputs, *binding, open).run();
  return binding;
}

bool has_fixed_sizes(const PlanInstruction& instruction, const Op& op) {
  const auto is_open = [](const std::optional<Place>& place) { return place && place->is_open(); };
  return std::ranges::none_of(instruction.inputs, is_open) &&
         std::ranges::none_of(instruction.outputs, &Place::is_open) && op.deferred_count() == 0 &&
         !has_open_attribute(op) && instruction.kind != PlanInstruction::Kind::read_sizes;
}

std::shared_ptr<const Binding> fixed_binding(const Target& target,
                                             const PlanInstruction& instruction, const Op& op) {
  const auto extent_of = [](const std::optional<Place>& place) {
    return place ? std::optional(Extent{place->type.element(), place->type.shape.sizes()})
                 : std::nullopt;
  };
  RecycledVector<std::optional<Extent>> inputs(instruction.inputs.size());
  RecycledVector<std::optional<Extent>> outputs(instruction.outputs.size());
  std::ranges::transform(instruction.inputs, inputs.begin(), extent_of);
  std::ranges::transform(instruction.outputs, outputs.begin(), extent_of);
  return make_binding(target, instruction, op, inputs, std::move(outputs));
}

void bind_once(const Target& target, Plan& plan, PlanInstruction& instruction, const Op& op) {
  instruction.binding = fixed_binding(target, instruction, op);
  for (std::size_t memory = 0; memory < plan.memories.size(); ++memory) {
    std::int64_t& bytes = plan.memories[memory].scratch_bytes;
    bytes = std::max(bytes, instruction.binding->scratch_bytes[memory]);
  }
}

}  // namespace tenon::detail
