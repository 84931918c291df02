#pragma once

/// Divides a kernel's loop among threads:
///
///     workers.for_cost(rows * columns).parallel_ranges(rows, columns,
///         [&](std::int64_t first, std::int64_t last, int worker) { ... });

#include <algorithm>
#include <memory>

#include <tenon/core/thread_pool.hpp>

#include "engine/engines.hpp"

namespace tenon::detail::kernels {

/// One parallel loop. Its end is a barrier.
struct Job {
  std::int64_t tasks;
  const void* closure;
  void (*call)(const void* closure, std::int64_t task, int worker);
  /// How many may take part: at least two, and no more than there are tasks.
  int workers;

  /// Each worker has its own range of tasks, from its first up to the next worker's.
  std::int64_t first_task(int worker) const { return ceil_div(tasks * worker, workers); }
};

/// Threads that run jobs.
class Pool {
 public:
  virtual ~Pool() = default;

  /// Does nothing and returns false if the pool is running another job.
  virtual bool try_run(const Job& job) = 0;
  /// The same for tasks that run jobs on this pool themselves. Not every pool can.
  virtual bool try_run_branches(const Job& /*branches*/) { return false; }
};

/// The threads that a step runs on: the caller, who is worker 0, and perhaps a shared pool.
class Workers {
 public:
  Workers() = default;
  /// Starts `threads - 1` helpers, unless the host lends a pool of its own.
  explicit Workers(int threads, const ThreadPool& lent = {});
  Workers(int threads, std::shared_ptr<Pool> pool) : pool_(std::move(pool)), count_(threads) {}
  // Out of line, since every step holds a copy.
  [[gnu::noinline]] Workers(const Workers&) = default;
  Workers(Workers&&) = default;
  [[gnu::noinline]] Workers& operator=(const Workers&) = default;
  [[gnu::noinline]] ~Workers() = default;

  int count() const { return count_; }

  /// Returns as many of these workers as work of this `cost` repays, which may be the caller alone.
  /// A unit of cost is about one cycle: a float read and written, or a vector multiply-add.
  Workers for_cost(std::int64_t cost) const;
  /// Returns these workers, with `for_cost` turned off. A kernel that runs inside another's loop
  /// may be called by any worker, so it needs scratch space for all, however small its work is.
  Workers undivided() const {
    Workers all = *this;
    all.is_undivided_ = true;
    return all;
  }

  /// Calls `f(task, worker)` for each task. An exception from any worker reaches the caller.
  template <class F>
  void parallel_for(std::int64_t tasks, const F& f) const {
    run(tasks, &f, [](const void* closure, std::int64_t task, int worker) {
      (*static_cast<const F*>(closure))(task, worker);
    });
  }

  /// Calls `f(first, last, worker)` on ranges that cover `items` things of `cost` each. Unless
  /// it is stolen from, a worker gets the same fraction of them in every such loop.
  template <class F>
  void parallel_ranges(std::int64_t items, std::int64_t cost, const F& f) const {
    run_ranges(items, cost, &f,
               [](const void* closure, std::int64_t first, std::int64_t last, int worker) {
                 (*static_cast<const F*>(closure))(first, last, worker);
               });
  }

  static constexpr int most_branches = 8;
  /// Calls `f(branch)` for up to that many branches, at the same time if it can. The loops inside
  /// them share the threads.
  template <class F>
  void side_by_side(int branches, const F& f) const {
    run_branches(branches, &f, [](const void* closure, std::int64_t branch, int /*worker*/) {
      (*static_cast<const F*>(closure))(branch);
    });
  }

 private:
  // These are defined out of line, so that each kernel's body is compiled only once.
  void run(std::int64_t tasks, const void* closure, decltype(Job::call) call) const;
  void run_branches(std::int64_t count, const void* closure, decltype(Job::call) call) const;
  void run_ranges(std::int64_t items, std::int64_t cost, const void* closure,
                  void (*call)(const void*, std::int64_t, std::int64_t, int)) const;

  std::shared_ptr<Pool> pool_;
  int count_ = 1;
  bool is_undivided_ = false;
};

/// Reserves an array in scratch space for each worker. No two share a cache line.
template <class T>
class PerWorker {
 public:
  PerWorker() = default;
  PerWorker(Scratch& scratch, const Workers& workers, std::int64_t size)
      : bytes_(round_up(checked_multiply(size, sizeof(T)), alignment)),
        first_(scratch.allocate(checked_multiply(bytes_, workers.count()))) {}

  T* at(const Frame& frame, int worker) const {
    return reinterpret_cast<T*>(frame.at(first_) + worker * bytes_);
  }

 private:
  std::int64_t bytes_ = 0;
  Address first_;
};

}  // namespace tenon::detail::kernels
