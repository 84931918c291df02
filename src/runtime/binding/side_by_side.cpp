/// Runs the branches of a fork at the same time, where their steps are too small to keep all
/// threads busy one after another. That is decided in each run, from the present bindings.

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

[[gnu::cold]] void Activation::allow_forks() {
  const Target& target = machine_.target();
  workers_ = target.devices.size() == 1 ? target.engines(0).workers() : nullptr;
  if (workers_ == nullptr || workers_->count() == 1) return;
  forks_ = find_forks(*plan_);
  branch_tables_.resize(forks_.empty() ? 0 : Fork::most_branches * tables_[host_memory].size());
}

bool Activation::try_side_by_side(const Fork& fork) {
  std::array<std::int64_t, Fork::most_branches> cycles{};
  // Each branch gets its own part of the scratch space. This holds sizes, and then ends.
  std::array<std::int64_t, Fork::most_branches + 1> scratch{};
  std::int64_t total = 0;
  for (int k = 0; k < fork.count; ++k) {
    const Binding& step = binding(fork.first + k);
    const std::optional<std::int64_t> own = cycles_of(step);
    if (!own || *own > ample_share * workers_->count()) return false;
    total += *own;
    cycles[fork.branch_of[k]] += *own;
    std::int64_t& bytes = scratch[fork.branch_of[k] + 1];
    bytes = std::max(bytes, round_up(step.scratch_bytes[host_memory], alignment));
  }
  for (int branch = 0; branch < fork.branches; ++branch) scratch[branch + 1] += scratch[branch];
  if (total - std::ranges::max(cycles) < least_overlap ||
      scratch[fork.branches] > scratch_[host_memory].capacity()) {
    return false;
  }

  poll_for_cancellation();
  const std::vector<std::byte*>& shared = tables_[host_memory];
  workers_->for_cost(total).side_by_side(fork.branches, [&](std::int64_t branch) {
    std::byte** table = &branch_tables_[branch * shared.size()];
    std::ranges::copy(shared, table);
    table[scratch_buffer] += scratch[branch];
    const Frame frame{table, nullptr, &frame};
    for (int k = 0; k < fork.count; ++k) {
      if (fork.branch_of[k] != branch) continue;
      within([&]() -> const std::string& { return plan_->instructions[fork.first + k].label; },
             [&] {
               for (const Step& step : binding(fork.first + k).steps) step(frame);
             });
    }
  });
  return true;
}

}  // namespace tenon::detail
