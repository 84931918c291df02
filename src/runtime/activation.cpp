/// The part of an activation that every run goes through. `rebind.cpp` has what new sizes need.

#include "runtime/activation.hpp"

#include "core/cancellation.hpp"

namespace tenon::detail {

void Activation::lend(int memory, std::byte* workspace) {
  const Plan::Memory& needed = plan_->memories[memory];
  scratch_[memory].lend(workspace + needed.arena_bytes, needed.scratch_bytes);
  tables_[memory][arena_buffer] = workspace;
  tables_[memory][scratch_buffer] = scratch_[memory].data();
}

void Activation::set_extent(std::size_t input, DType dtype, const Ints& shape) {
  Extent& extent = input_extents_[input];
  if (extent.dtype == dtype && extent.shape == shape) return;
  const Place& place = plan_->inputs[input].place;
  if (!place.is_open()) {
    fail("its subgraph takes ", place.type, ", but is given ", TensorType{dtype, shape});
  }
  extents_[place.extent] = extent = {dtype, shape};
  is_bound_ = false;
}

bool Activation::accepts(std::span<const Tensor> inputs) {
  const auto is_same = [](const Extent& extent, const Tensor& tensor) {
    return extent.dtype == tensor.dtype() && extent.shape == tensor.shape();
  };
  if (is_bound_ && std::ranges::equal(input_extents_, inputs, is_same)) return true;
  const Recycling scope(&recycler_);
  if (!plan_->admits(inputs, proposed_sizes_)) return false;
  sizes_.swap(proposed_sizes_);
  for (std::size_t i = 0; i < inputs.size(); ++i)
    set_extent(i, inputs[i].dtype(), inputs[i].shape());
  return true;
}

void Activation::run_instruction(std::size_t i) {
  poll_for_cancellation();
  const PlanInstruction& instruction = plan_->instructions[i];
  const Frame& frame = frames_[instruction.memory];
  if (frame.queue != nullptr) frame.queue->task = &instruction.label;
  within([&]() -> const std::string& { return instruction.label; },
         [&] {
           if (i >= plan_->bound_ahead && instruction.is_open()) bind_instruction(i);
           const Binding& binding = *states_[i].binding;
           for (const Step& step : binding.steps) step(frame);
           if (!binding.control) return;
           Invocation invocation(*this, i);
           binding.control(invocation);
         });
}

void Activation::run() {
  std::size_t i = 0;
  for (const BoundFork& fork : forks_) {
    if (fork.cycles == 0) continue;
    while (i < fork.first) run_instruction(i++);
    run_side_by_side(fork);
    i += fork.count;
  }
  for (const std::size_t count = states_.size(); i < count; ++i) run_instruction(i);
  finish();
}

void Activation::finish() {
  for (std::size_t i = 0; i < output_extents_.size(); ++i) {
    const Place& place = plan_->outputs[i].place;
    if (!place.is_sized_ahead) output_extents_[i] = extents_[place.extent];
  }
}

const std::byte* Activation::result(std::size_t i) const {
  const Place& place = plan_->outputs[i].place;
  return frames_[place.memory].at(place.address);
}

void Activation::read(const Address& address, int memory, void* to, std::int64_t bytes) const {
  if (address.constant) memory = host_memory;
  machine_.copy(memory, static_cast<std::byte*>(to), frames_[memory].at(address), bytes);
  if (Queue* queue = frames_[memory].queue) queue->wait();
}

std::byte* Activation::produce(const Place& place, const Extent& extent, std::int64_t kept) {
  if (place.is_open()) extents_[place.extent] = extent;
  if (const int slot = place.address.buffer - plan_->first_slot_buffer(); slot >= 0) {
    address(place) = slots_[slot].reserve(machine_, place.memory, extent.bytes(), kept);
  }
  return frames_[place.memory].at(place.address);
}

Activation& Invocation::body(std::size_t i, std::span<const std::int64_t> offsets) const {
  Activation& body = *state_.bodies[i];
  for (int memory = 0; memory < std::ssize(offsets); ++memory) {
    body.lend(memory, caller_.tables_[memory][scratch_buffer] + offsets[memory]);
  }
  return body;
}

std::byte* Invocation::output(std::size_t i, const Extent& extent, std::int64_t kept) const {
  const Place& place = instruction_.outputs[i];
  const Extent* wanted = expected(i);
  if (wanted == nullptr) return caller_.produce(place, extent, kept);
  if (*wanted != extent) {
    fail("its subgraph gives ", extent.type(), " where ", wanted->type(), " is needed");
  }
  return frame().at(place.address);
}

}  // namespace tenon::detail
