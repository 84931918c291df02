#include "plan/branches.hpp"

#include <algorithm>
#include <bit>

namespace tenon::detail {
namespace {

/// Bit `k` stands for the instruction that is `k + 1` places earlier.
using Earlier = std::uint32_t;

bool can_fork(const Plan& plan, std::size_t i) {
  const PlanInstruction& instruction = plan.instructions[i];
  return i < plan.bound_ahead && instruction.kind == PlanInstruction::Kind::call &&
         instruction.memory == host_memory && !instruction.has_effects;
}

bool writes_operand_of(const PlanInstruction& writer, const PlanInstruction& other) {
  return std::ranges::any_of(writer.outputs, [&](const Place& written) {
    const auto meets = [&](const Place& place) { return overlap(place, written); };
    return std::ranges::any_of(other.outputs, meets) ||
           std::ranges::any_of(other.inputs, [&](const auto& x) { return x && meets(*x); });
  });
}

/// For each instruction, those before it that it must wait for.
std::vector<Earlier> hazards_of(const Plan& plan) {
  const std::vector<PlanInstruction>& all = plan.instructions;
  std::vector<Earlier> hazards(all.size());
  for (std::size_t i = 0; i < all.size(); ++i) {
    for (std::size_t k = 0; k < std::min<std::size_t>(i, Fork::most_instructions - 1); ++k) {
      const PlanInstruction& earlier = all[i - 1 - k];
      if (writes_operand_of(earlier, all[i]) || writes_operand_of(all[i], earlier))
        hazards[i] |= Earlier{1} << k;
    }
  }
  return hazards;
}

/// It ends where branches meet, or where one would itself fork.
Fork fork_from(const Plan& plan, std::span<const Earlier> hazards, std::size_t first) {
  Fork fork{first};
  std::array<Earlier, Fork::most_branches> members{};
  for (; fork.count < Fork::most_instructions && can_fork(plan, first + fork.count); ++fork.count) {
    const Earlier awaited = hazards[first + fork.count] & ((Earlier{1} << fork.count) - 1);
    int branch = fork.branches;
    if (awaited != 0) {
      const int nearest = std::countr_zero(awaited);
      branch = fork.branch_of[fork.count - 1 - nearest];
      if ((awaited & ~members[branch]) != 0 || std::countr_zero(members[branch]) != nearest) break;
    } else if (fork.branches == Fork::most_branches) {
      break;
    }
    fork.branches = std::max(fork.branches, branch + 1);
    fork.branch_of[fork.count] = static_cast<std::uint8_t>(branch);
    for (Earlier& each : members) each <<= 1;
    members[branch] |= 1;
  }
  return fork;
}

}  // namespace

bool overlap(const Place& a, const Place& b) {
  if (a.is_constant || b.is_constant || a.address.buffer != b.address.buffer) return false;
  return a.is_open() || b.is_open() ||
         (a.address.offset < b.address.offset + b.type.byte_size() &&
          b.address.offset < a.address.offset + a.type.byte_size());
}

std::vector<Fork> find_forks(const Plan& plan) {
  const std::vector<Earlier> hazards = hazards_of(plan);
  std::vector<Fork> forks;
  for (std::size_t i = 0; i < plan.bound_ahead;) {
    const Fork fork = fork_from(plan, hazards, i);
    if (fork.branches > 1) forks.push_back(fork);
    i += fork.branches > 1 ? fork.count : 1;
  }
  return forks;
}

}  // namespace tenon::detail
