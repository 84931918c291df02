#pragma once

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
  /// Starts threads of its own, unless it is lent some.
  explicit Workers(int threads, const ThreadPool& lent = {});

  int count() const { return count_; }

  /// The caller alone, if `cost` would not repay a hand-over. Its unit is about one cycle: a float
  /// read and written, or a vector multiply-add.
  Workers for_cost(std::int64_t cost) const {
    return cost < 2 * task_cost && !is_undivided_ ? Workers() : *this;
  }
  /// The same workers, whatever the cost. A kernel needs that if another will share out its work.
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
  /// The least that is worth a task of its own.
  static constexpr std::int64_t task_cost = 16384;

  // Out of line, so that each kernel's body is compiled once.
  void run(const Job& job) const;
  void run_ranges(std::int64_t items, std::int64_t cost, const void* closure,
                  void (*call)(const void*, std::int64_t, std::int64_t, int)) const;

  std::shared_ptr<Pool> pool_;
  int count_ = 1;
  bool is_undivided_ = false;
};

/// An array in scratch for each worker, no two on one cache line.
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
