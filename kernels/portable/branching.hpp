#pragma once

#include <array>

#include "portable/waiting.hpp"
#include "portable/workers.hpp"

namespace tenon::detail::kernels {

/// Runs a few branches at once, each of which is a series of jobs. Whichever thread takes a branch
/// *leads* it, and posts its jobs. A thread that finds no branch left helps with any job that is
/// posted. So no share of the threads has to be guessed, and a leader needs no help to finish.
class Branching {
 public:
  /// `branches` has a task for each, and no more than `Workers::most_branches`.
  Branching(const Pool& pool, const Job& branches) : pool_(pool), branches_(branches) {}

  /// What each thread does. It returns when all branches have ended.
  void take_part();
  void rethrow() const { failure_.rethrow(); }

  /// Runs a job of this pool's if the calling thread leads a branch on it. Returns whether it did.
  static bool try_post(const Pool& pool, const Job& job);

 private:
  struct alignas(2 * alignment) Branch {
    const Pool* pool = nullptr;
    /// Null between jobs.
    std::atomic<const Job*> job = nullptr;
    Failure* failure = nullptr;
    std::atomic<std::int64_t> next_task = 0;
    std::atomic<int> next_worker = 0;
    /// The threads that may be looking at the job.
    std::atomic<int> visitors = 0;

    void work(const Job& posted, int worker);
    bool try_help();
  };

  /// The branch whose steps this thread is between, if any.
  static constinit thread_local Branch* led;

  const Pool& pool_;
  const Job& branches_;
  std::array<Branch, Workers::most_branches> state_;
  std::atomic<int> started_ = 0;
  std::atomic<int> ended_ = 0;
  Failure failure_;
};

}  // namespace tenon::detail::kernels
