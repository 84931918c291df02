/// How an activation follows the sizes of a run. An instruction is bound again only if its own
/// operands have changed, and it remembers a few bindings, for sizes that take turns. New ones
/// are made in the memory of those that it has forgotten.

#include <algorithm>
#include <atomic>

#include "core/limits.hpp"
#include "graph/open_sizes.hpp"
#include "op/body.hpp"
#include "ops/movement/open_sizes.hpp"
#include "runtime/activation.hpp"

namespace tenon::detail {
namespace {

constexpr int most_remembered = 4;
/// A CUDA graph is of use for as long as all its bindings are remembered.
constexpr int most_remembered_on_device = 64;

Extent fixed_extent(const Place& place) { return {place.type.element(), place.type.shape.sizes()}; }

/// Stands for a tensor whose extent no run has told yet, and so equals none.
Extent first_extent(const Place& place) {
  return place.is_open() ? Extent{.shape = {-1}} : fixed_extent(place);
}

/// A number that no earlier call has returned, as an entry for a signature.
std::byte* new_serial() {
  static constinit std::atomic<std::uintptr_t> last = 0;
  return std::bit_cast<std::byte*>(++last);
}

}  // namespace

Activation::Activation(std::shared_ptr<const Plan> plan, Machine& machine, SizeValues* sizes)
    : plan_(std::move(plan)),
      machine_(machine),
      own_sizes_(plan_->sizes ? plan_->sizes->symbol_count() : 0),
      sizes_(sizes != nullptr ? *sizes : own_sizes_),
      extents_(plan_->extent_count),
      states_(plan_->instructions.size()),
      slots_(plan_->slot_count),
      serial_(new_serial()),
      scratch_(plan_->memories.size()),
      frames_(plan_->memories.size()) {
  tables_.assign(frames_.size(),
                 std::vector<std::byte*>(plan_->first_slot_buffer() + slots_.size()));
  for (int memory = 0; memory < std::ssize(frames_); ++memory) {
    frames_[memory] = {tables_[memory].data(), machine.queue(memory), frames_.data()};
  }
  for (const NamedPlace& each : plan_->inputs) input_extents_.push_back(first_extent(each.place));
  for (const NamedPlace& each : plan_->outputs) output_extents_.push_back(first_extent(each.place));
  for (std::size_t i = 0; i < states_.size(); ++i) {
    const PlanInstruction& instruction = plan_->instructions[i];
    for (const std::shared_ptr<const Plan>& body : instruction.bodies) {
      states_[i].bodies.push_back(std::make_unique<Activation>(body, machine, &sizes_));
    }
    // A loop has two for each output of its body, and no more outputs than that has.
    if (instruction.kind == PlanInstruction::Kind::loop) {
      states_[i].slots.resize(2 * instruction.bodies[0]->outputs.size());
    }
    if (!instruction.is_open()) adopt(states_[i], *instruction.binding);
  }
  if (plan_->extent_count == 0 &&
      std::ranges::none_of(plan_->instructions, &PlanInstruction::is_open)) {
    bind_ahead();
  }
}

Activation::~Activation() = default;

void Activation::bind_ahead() {
  const Recycling scope(&recycler_);
  is_bound_ = false;
  for (std::size_t i = 0; i < output_extents_.size(); ++i) {
    const Place& place = plan_->outputs[i].place;
    if (!place.is_open() || !place.is_sized_ahead) continue;
    output_extents_[i] = {place.type.element(), evaluate(place.type.shape, sizes_)};
    check_extent(machine_.target().registry.limits(), output_extents_[i].shape);
  }
  for (std::size_t i = 0; i < plan_->bound_ahead; ++i) {
    const PlanInstruction& instruction = plan_->instructions[i];
    if (!instruction.is_open()) continue;
    within([&]() -> const std::string& { return instruction.label; }, [&] { bind_instruction(i); });
  }
  for (BoundFork& fork : forks_) bind_fork(fork);
  find_sole_device();
  if (&sizes_ != &own_sizes_) own_sizes_ = sizes_;
  is_bound_ = true;
}

void Activation::bind_instruction(std::size_t i) {
  const PlanInstruction& instruction = plan_->instructions[i];
  State& state = states_[i];
  const Recycling scope(&recycler_);
  if (instruction.kind == PlanInstruction::Kind::read_sizes) read_sizes(instruction);
  write_key(instruction);
  auto found = std::ranges::find(state.recent, key_, &Remembered::key);
  if (found == state.recent.end()) {
    // The new one is made first, since it may share packed weights with the one that it replaces.
    Remembered made{key_, new_binding(i), new_serial()};
    const int most =
        instruction.memory == host_memory ? most_remembered : most_remembered_on_device;
    if (std::ranges::count(state.recent, false, &Remembered::is_kept) == most) {
      // Only in the middle of a run can there be work left that uses the old one.
      if (i >= plan_->bound_ahead || &sizes_ != &own_sizes_) machine_.wait();
      const auto oldest = std::ranges::find(state.recent.rbegin(), state.recent.rend(), false,
                                            &Remembered::is_kept);
      state.recent.erase(oldest.base() - 1);
    }
    found = state.recent.insert(state.recent.end(), std::move(made));
  }
  std::rotate(state.recent.begin(), found, found + 1);

  const Binding& binding = *state.recent.front().binding;
  adopt(state, binding);
  for (std::size_t k = 0; k < binding.outputs.size(); ++k) {
    if (const std::optional<Extent>& extent = binding.outputs[k])
      produce(instruction.outputs[k], *extent);
  }
  for (int memory = 0; memory < std::ssize(scratch_); ++memory) {
    tables_[memory][scratch_buffer] =
        scratch_[memory].reserve(machine_, memory, binding.scratch_bytes[memory]);
  }
}

void Activation::bind_bodies() {
  for (std::size_t i = 0; i < plan_->bound_ahead; ++i) {
    const PlanInstruction& instruction = plan_->instructions[i];
    for (std::size_t k = 0; k < instruction.bodies.size(); ++k) {
      Activation& body = *states_[i].bodies[k];
      const Plan& plan = *body.plan_;
      if (plan.extent_count == 0) continue;
      // It has not been lent a workspace, and a slot that has memory of its own takes no loan.
      body.reserve_scratch(0);
      const auto arguments = std::span(instruction.inputs).last(plan.inputs.size());
      try {
        for (std::size_t input = 0; input < arguments.size(); ++input) {
          if (!plan.inputs[input].place.is_open()) continue;
          const Extent extent = extent_of(arguments[input].value_or(Place{}));
          body.set_extent(input, extent.dtype, extent.shape);
        }
        body.bind();
        body.bind_bodies();
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): no run need take this branch.
      }
    }
  }
}

void Activation::keep_bindings() {
  for (State& state : states_) {
    if (!state.recent.empty()) state.recent.front().is_kept = true;
    for (const std::unique_ptr<Activation>& body : state.bodies) body->keep_bindings();
  }
}

void Activation::reserve() {
  is_reserved_ = true;
  // Kernels divide their work evenly, so a size may get blocks twice as tall as a larger one does.
  std::int64_t scratch = 0;
  for (const State& state : states_) {
    for (const Remembered& each : state.recent)
      scratch = std::max(scratch, each.binding->scratch_bytes[host_memory]);
    for (const std::unique_ptr<Activation>& body : state.bodies) {
      if (body->plan_->extent_count > 0) body->reserve();
    }
  }
  reserve_scratch(checked_multiply(scratch, 2));
  // Each instruction will remember some more bindings, and other sizes may choose other kernels.
  constexpr std::size_t for_other_kernels = 256 << 10;
  recycler_.reserve(most_remembered * recycler_.used_bytes() + for_other_kernels);
}

void Activation::reserve_scratch(std::int64_t bytes) {
  bytes = std::max(bytes, plan_->memories[host_memory].scratch_bytes);
  tables_[host_memory][scratch_buffer] =
      scratch_[host_memory].reserve(machine_, host_memory, bytes);
}

void Activation::touch_slots() const {
  for (const auto* slots : {&slots_, &scratch_}) {
    for (const Slot& slot : *slots) std::fill_n(slot.data(), slot.capacity(), std::byte{});
  }
}

void Activation::adopt(State& state, const Binding& binding) {
  state.binding = &binding;
  if (!binding.expansion || (!state.bodies.empty() && state.bodies[0]->plan_ == binding.expansion))
    return;
  if (!state.bodies.empty()) machine_.wait();
  state.bodies.clear();
  state.bodies.push_back(std::make_unique<Activation>(binding.expansion, machine_));
}

void Activation::read_sizes(const PlanInstruction& instruction) {
  const Ints shape = extent_of(instruction.inputs[0].value_or(Place{})).shape;
  for (int axis = 0; const Dim& dim : instruction.op->as<ReadSizes>()->shape) {
    if (const Expression* symbol = dim.expression())
      sizes_[symbol->terms[0].symbols[0]] = shape[axis];
    ++axis;
  }
}

Extent Activation::extent_of(const Place& place) const {
  return place.is_open() ? extents_[place.extent] : fixed_extent(place);
}

/// That of an output whose type says it, and otherwise nothing.
std::optional<Extent> Activation::stated_extent(const PlanInstruction& instruction,
                                                const Place& output) const {
  if (!output.is_sized_ahead && !has_open_attribute(*instruction.op)) return std::nullopt;
  if (!output.type.dtype || !output.type.shape.has_extents()) return std::nullopt;
  return Extent{output.type.element(), evaluate(output.type.shape, sizes_)};
}

void Activation::write_key(const PlanInstruction& instruction) {
  key_.clear();
  const auto add = [&](const Extent& extent) {
    key_.push_back(extent.shape.size() * std::int64_t{256} + static_cast<int>(extent.dtype));
    key_.insert(key_.end(), extent.shape.begin(), extent.shape.end());
  };
  const auto add_sizes = [&](const Op& op) {
    for (const Size& size : op.as<Sizes>()->values) key_.push_back(evaluate(size, sizes_));
  };
  if (instruction.kind == PlanInstruction::Kind::read_sizes) return;
  for (const std::optional<Place>& input : instruction.inputs) {
    if (input && input->is_open()) add(extents_[input->extent]);
  }
  for (const Place& output : instruction.outputs) {
    const auto stated = output.is_open() ? stated_extent(instruction, output) : std::nullopt;
    if (stated) add(*stated);
  }
  if (instruction.op->is<Sizes>()) add_sizes(*instruction.op);
  for (const auto& [place, sizes] : instruction.attributes) {
    if (sizes) add_sizes(*sizes);
    if (sizes || place.is_constant) continue;
    const Extent extent = extent_of(place);
    add(extent);
    const std::size_t start = key_.size();
    key_.resize(start + ceil_div(extent.bytes(), sizeof(std::int64_t)));
    read(place.address, place.memory, key_.data() + start, extent.bytes());
  }
}

std::shared_ptr<const Binding> Activation::new_binding(std::size_t i) {
  const PlanInstruction& instruction = plan_->instructions[i];
  const Target& target = machine_.target();
  if (instruction.kind == PlanInstruction::Kind::read_sizes) {
    auto idle = make_recycled<Binding>();
    idle->scratch_bytes.resize(scratch_.size());
    return idle;
  }
  RecycledVector<Tensor> attributes;
  for (const auto& [place, sizes] : instruction.attributes) {
    if (sizes) {
      attributes.push_back(sizes->as<Sizes>()->tensor(place.type.element(), sizes_));
      continue;
    }
    const Extent extent = extent_of(place);
    attributes.push_back(Tensor::uninitialised(extent.dtype, extent.shape));
    read(place.address, place.memory, attributes.back().data(), extent.bytes());
  }
  const Op op = at_sizes(instruction.op->resolved(attributes), sizes_);

  RecycledVector<std::optional<Extent>> inputs;
  inputs.reserve(instruction.inputs.size());
  for (const std::optional<Place>& input : instruction.inputs) {
    inputs.push_back(input ? std::optional(extent_of(*input)) : std::nullopt);
  }
  const bool infers =
      instruction.kind == PlanInstruction::Kind::call && !instruction.is_checked_by_guards;
  RecycledVector<std::optional<Extent>> outputs(instruction.outputs.size());
  if (infers) outputs = infer_extents(instruction, op, inputs, target.registry);
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    const std::optional<Extent> stated = stated_extent(instruction, instruction.outputs[k]);
    if (!stated) continue;
    // Memory was set aside for what the type says.
    if (outputs[k] && outputs[k] != stated) {
      fail("output ", k, " would be both ", stated->type(), " and ", outputs[k]->type());
    }
    if (!infers) check_extent(target.registry.limits(), stated->shape);
    outputs[k] = stated;
  }

  states_[i].lowering.sizes = &sizes_;
  std::shared_ptr<const Binding> binding =
      make_binding(target, instruction, op, inputs, std::move(outputs),
                   instruction.is_checked_by_guards ? &states_[i].lowering : nullptr);
  if (states_[i].recent.empty()) {
    const auto first = plan_->first_bindings.lock();
    first->resize(states_.size());
    if (!(*first)[i]) (*first)[i] = binding;
  }
  return binding;
}

bool Activation::runs_alone_on(int memory) const {
  if (plan_->bound_ahead < states_.size()) return false;
  const auto is_alone = [&](const std::unique_ptr<Activation>& body) {
    return body->plan_->extent_count == 0 && body->is_bound_ && body->runs_alone_on(memory);
  };
  for (std::size_t i = 0; i < states_.size(); ++i) {
    const Binding& binding = *states_[i].binding;
    if (binding.steps.empty() && !binding.control) continue;
    if (plan_->instructions[i].memory != memory || binding.waits ||
        !std::ranges::all_of(states_[i].bodies, is_alone)) {
      return false;
    }
  }
  return true;
}

void Activation::find_sole_device() {
  sole_device_.reset();
  const int memory = states_.empty() ? host_memory : plan_->instructions[0].memory;
  if (memory == host_memory || !runs_alone_on(memory)) return;
  sole_device_ = memory;
  signature_ = tables_[memory];
  signature_.push_back(serial_);
  for (const State& state : states_) {
    if (!state.recent.empty()) signature_.push_back(state.recent.front().serial);
    // A body has buffers and bindings of its own, which other sizes may have changed.
    if (!state.bodies.empty()) signature_.push_back(new_serial());
  }
}

}  // namespace tenon::detail
