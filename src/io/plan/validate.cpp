#include "io/plan/validate.hpp"

#include <tenon/ops/control.hpp>

#include "io/plan/reader.hpp"
#include "ops/movement/open_sizes.hpp"

namespace tenon::detail::saved {
namespace {

void validate(const Place& place, const Plan& plan) {
  const auto& [buffer, offset, constant] = place.address;
  check_form(place.extent >= -1 && place.extent < plan.extent_count && buffer >= 0 &&
             buffer < plan.first_slot_buffer() + plan.slot_count);
  if (buffer == arena_buffer && !constant && !place.is_open())
    check_form(place.type.byte_size() <= plan.memories[host_memory].arena_bytes - offset);
}

bool suits_its_kind(const PlanInstruction& instruction) {
  const Op& op = *instruction.op;
  const std::size_t bodies = instruction.bodies.size();
  switch (instruction.kind) {
    using enum PlanInstruction::Kind;
    case branch: return op.is<ops::If>() && bodies == 2;
    case loop: return op.is<ops::Loop>() && bodies == 1;
    case tiles: return op.is<ops::Tiled>() && (bodies == 1 || bodies == 2);
    case read_sizes: return op.is<ReadSizes>() && bodies == 0 && instruction.inputs.size() == 1;
    default: return bodies == 0;
  }
}

}  // namespace

void validate_sizes(const Plan& plan) {
  const auto is_given = [](const SizeTable::Symbol& each) {
    return each.has_example && !each.compute;
  };
  check_form(std::ssize(plan.size_axes) ==
             (plan.sizes ? std::ranges::count_if(plan.sizes->symbols(), is_given) : 0));
  for (const auto& [input, axis] : plan.size_axes) {
    check_form(input >= 0 && input < std::ssize(plan.inputs) && axis >= 0 &&
               axis < plan.inputs[input].place.type.shape.rank());
  }
}

void validate(const Plan& plan) {
  constexpr int most_buffers = 1 << 24;
  check_form(plan.bound_ahead <= plan.instructions.size() && plan.slot_count >= 0 &&
             plan.slot_count <= most_buffers && plan.extent_count >= 0 &&
             plan.extent_count <= most_buffers && plan.memories[host_memory].arena_bytes >= 0 &&
             plan.initial_values.size() == plan.variables.size());
  for (const auto* places : {&plan.inputs, &plan.outputs, &plan.variables}) {
    for (const auto& [name, place] : *places) validate(place, plan);
  }
  for (const PlanInstruction& instruction : plan.instructions) {
    check_form(suits_its_kind(instruction));
    for (const std::optional<Place>& input : instruction.inputs) {
      if (input) validate(*input, plan);
    }
    for (const auto& [place, sizes] : instruction.attributes) {
      validate(place, plan);
      check_form(!sizes || sizes->is<Sizes>());
    }
    for (const Place& output : instruction.outputs) validate(output, plan);
  }
}

}  // namespace tenon::detail::saved
