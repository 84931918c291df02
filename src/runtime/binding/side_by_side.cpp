/// Runs the branches of a fork at the same time, where their steps are too small to keep all
/// threads busy one after another. That is decided anew for each binding of the plan.

#include <algorithm>

#include "core/cancellation.hpp"
#include "portable/workers.hpp"
#include "runtime/activation.hpp"

namespace tenon::detail {
namespace {

static_assert(Fork::most_branches <= kernels::Workers::most_branches);

// In cycles, as for `Workers::for_cost`.
/// A step that has this much for each thread spends little of its time in barriers.
constexpr std::int64_t ample_share = 65536;
/// Work beside the longest branch that repays waking a thread for it.
constexpr std::int64_t least_overlap = 32768;

/// It is unknown for a user's kernel, and for an instruction that holds plans.
std::optional<std::int64_t> cycles_of(const Binding& binding) {
  if (binding.control || std::ranges::count(binding.calls, std::string_view("kernel")) > 0)
    return std::nullopt;
  return static_cast<std::int64_t>(std::min(binding.flops / 32, 1e15)) + binding.bytes / 8;
}

}  // namespace

void Activation::allow_forks(bool may_allocate) {
  const Target& target = machine_.target();
  workers_ = target.devices.size() == 1 ? target.engines(0).workers() : nullptr;
  if (workers_ == nullptr || workers_->count() == 1) return;
  may_allocate_for_forks_ = may_allocate;
  for (const Fork& fork : find_forks(*plan_)) forks_.push_back({fork});
  branch_tables_.resize(forks_.empty() ? 0 : Fork::most_branches * tables_[host_memory].size());
  if (!is_bound_) return;
  for (BoundFork& fork : forks_) bind_fork(fork);
}

void Activation::bind_fork(BoundFork& fork) {
  std::array<std::int64_t, Fork::most_branches> cycles{};
  std::int64_t total = 0;
  fork.cycles = 0;
  // Until they are summed, these are the sizes of the branches' parts.
  fork.scratch = {};
  for (int k = 0; k < fork.count; ++k) {
    const Binding& step = binding(fork.first + k);
    const std::optional<std::int64_t> own = cycles_of(step);
    if (!own || *own > ample_share * workers_->count()) return;
    total += *own;
    cycles[fork.branch_of[k]] += *own;
    std::int64_t& bytes = fork.scratch[fork.branch_of[k] + 1];
    bytes = std::max(bytes, round_up(step.scratch_bytes[host_memory], alignment));
  }
  if (total - std::ranges::max(cycles) < least_overlap) return;
  for (int i = 0; i < fork.branches; ++i) fork.scratch[i + 1] += fork.scratch[i];
  const std::int64_t needed = fork.scratch[fork.branches];
  if (may_allocate_for_forks_ && !is_reserved_) reserve_scratch(needed);
  if (needed <= scratch_[host_memory].capacity()) fork.cycles = total;
}

void Activation::run_side_by_side(const BoundFork& fork) {
  poll_for_cancellation();
  const std::vector<std::byte*>& shared = tables_[host_memory];
  workers_->for_cost(fork.cycles).side_by_side(fork.branches, [&](std::int64_t branch) {
    std::byte** table = &branch_tables_[branch * shared.size()];
    std::ranges::copy(shared, table);
    table[scratch_buffer] += fork.scratch[branch];
    const Frame frame{table, nullptr, &frame};
    for (int k = 0; k < fork.count; ++k) {
      if (fork.branch_of[k] != branch) continue;
      within([&]() -> const std::string& { return plan_->instructions[fork.first + k].label; },
             [&] {
               for (const Step& step : binding(fork.first + k).steps) step(frame);
             });
    }
  });
}

}  // namespace tenon::detail
