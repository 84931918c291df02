#include "portable/branching.hpp"

#include <span>
#include <utility>

namespace tenon::detail::kernels {

constinit thread_local Branching::Branch* Branching::led = nullptr;

void Branching::Branch::work(const Job& posted, int worker) {
  failure->watch([&] {
    for (std::int64_t task = next_task++; task < posted.tasks; task = next_task++)
      posted.call(posted.closure, task, worker);
  });
}

bool Branching::Branch::try_help() {
  if (job.load(std::memory_order_relaxed) == nullptr) return false;
  // Either the leader sees this visitor, or this visitor sees the job close.
  ++visitors;
  const Job* posted = job;
  const bool has_work =
      posted != nullptr && next_task < posted->tasks && next_worker < posted->workers;
  if (has_work) {
    if (const int worker = next_worker++; worker < posted->workers) work(*posted, worker);
  }
  --visitors;
  return has_work;
}

void Branching::take_part() {
  for (int i = started_++; i < branches_.tasks; i = started_++) {
    state_[i].pool = &pool_;
    Branch* outer = std::exchange(led, &state_[i]);
    failure_.watch([&] { branches_.call(branches_.closure, i, 0); });
    led = outer;
    ++ended_;
  }
  const auto help_until_ended = [&] {
    for (Branch& branch : std::span(state_).first(branches_.tasks)) {
      while (branch.try_help()) {
      }
    }
    return ended_ == branches_.tasks;
  };
  while (!spin_until(help_until_ended)) {
  }
}

bool Branching::try_post(const Pool& pool, const Job& job) {
  if (led == nullptr || led->pool != &pool) return false;
  // A job inside this one stays on its worker.
  Branch& branch = *std::exchange(led, nullptr);
  Failure failure;
  branch.failure = &failure;
  branch.next_task = 0;
  branch.next_worker = 1;
  branch.job = &job;
  branch.work(job, 0);
  branch.job = nullptr;
  while (!spin_until([&] { return branch.visitors == 0; })) {
  }
  led = &branch;
  failure.rethrow();
  return true;
}

}  // namespace tenon::detail::kernels
