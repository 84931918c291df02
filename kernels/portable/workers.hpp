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

class Pool;

/// The threads that a step runs on: the caller, who is worker 0, and perhaps a shared pool.
class Workers {
 public:
  Workers() = default;
  /// Starts `threads - 1` helpers, unless the host lends a pool of its own.
  explicit Workers(int threads, const ThreadPool& lent = {});
  // Out of line, since every step holds a copy.
  [[gnu::noinline]] Workers(const Workers&) = default;
  Workers(Workers&&) = default;
  [[gnu::noinline]] Workers& operator=(const Workers&) = default;
  [[gnu::noinline]] ~Workers() = default;

  int count() const { return count_; }

  /// Returns these workers, or only the caller if work of this `cost` would not repay waking them.
  /// A unit of cost is about one cycle: a float read and written, or a vector multiply-add.
  Workers for_cost(std::int64_t cost) const {
    return cost < 2 * task_cost && !is_undivided_ ? Workers() : *this;
  }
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
    run({tasks, &f, [](const void* closure, std::int64_t task, int worker) {
           (*static_cast<const F*>(closure))(task, worker);
         }});
  }

  /// Calls `f(first, last, worker)` on ranges that cover `items` things of `cost` each.
  template <class F>
  void parallel_ranges(std::int64_t items, std::int64_t cost, const F& f) const {
    run_ranges(items, cost, &f,
               [](const void* closure, std::int64_t first, std::int64_t last, int worker) {
                 (*static_cast<const F*>(closure))(first, last, worker);
               });
  }

  struct Job {
    std::int64_t tasks;
    const void* closure;
    void (*call)(const void* closure, std::int64_t task, int worker);
  };

 private:
  /// The least cost that is worth a task of its own.
  static constexpr std::int64_t task_cost = 16384;

  // These are defined out of line, so that each kernel's body is compiled only once.
  void run(const Job& job) const;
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
