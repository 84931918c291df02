/// The two kinds of pool behind `Workers`: threads that the host lends, and threads of Tenon's own.

#include "portable/workers.hpp"

#include <atomic>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "core/fork.hpp"

namespace tenon::detail::kernels {
namespace {

/// How long a thread spins before it sleeps. This bridges the steps of a run, and yet leaves the
/// cores free between runs.
constexpr std::chrono::microseconds spin_time{200};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// While it lives, this thread has another's rounding mode and treatment of subnormal numbers.
class FloatModes {
 public:
#if defined(__x86_64__)
  static std::uint64_t get() { return __builtin_ia32_stmxcsr(); }
  static void set(std::uint64_t modes) { __builtin_ia32_ldmxcsr(modes); }
#elif defined(__aarch64__)
  static std::uint64_t get() { return __builtin_aarch64_get_fpcr(); }
  static void set(std::uint64_t modes) { __builtin_aarch64_set_fpcr(modes); }
#else
  static std::uint64_t get() { return std::fegetround(); }
  static void set(std::uint64_t modes) { std::fesetround(static_cast<int>(modes)); }
#endif

  explicit FloatModes(std::uint64_t modes) : own_(get()) { set(modes); }
  FloatModes(const FloatModes&) = delete;
  FloatModes& operator=(const FloatModes&) = delete;
  ~FloatModes() { set(own_); }

 private:
  std::uint64_t own_;
};

/// Carries the first exception that any worker of a job throws back to the caller.
class Failure {
 public:
  template <class Work>
  void watch(const Work& work) {
    try {
      work();
    } catch (...) {
      if (!has_error_.exchange(true)) error_ = std::current_exception();
    }
  }
  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  std::atomic<bool> has_error_ = false;
  std::exception_ptr error_;
};

/// Waits up to `spin_time` for `ready`, and returns whether it came true. It yields now and then,
/// since the thread that it waits for may need this very core.
template <class Ready>
bool spin_until(const Ready& ready) {
  if (ready()) return true;
  const auto deadline = std::chrono::steady_clock::now() + spin_time;
  do {
    for (int i = 0; i < 128; ++i) {
      relax();
      if (ready()) return true;
    }
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

/// Runs jobs on the host's `ThreadPool`.
class LentPool final : public Pool {
 public:
  LentPool(int threads, ThreadPool lent) : threads_(threads), lent_(std::move(lent)) {}

  bool try_run(const Job& job) override {
    std::atomic<std::int64_t> next = 0;
    Failure failure;
    const auto work = [&, modes = FloatModes::get()](int worker) {
      const FloatModes callers(modes);
      failure.watch([&] {
        for (std::int64_t task = next++; task < job.tasks; task = next++) {
          job.call(job.closure, task, worker);
        }
      });
    };
    lent_(static_cast<int>(std::min<std::int64_t>(threads_, job.tasks)), std::cref(work));
    failure.rethrow();
    return true;
  }

 private:
  int threads_;
  ThreadPool lent_;
};

/// Helper threads that share one job at a time with its caller, by work stealing.
///
/// Each worker starts on its own range of tasks, which keeps its data in its cache from step to
/// step, and then steals from the others. The caller waits only for helpers that joined the job,
/// so one that is asleep or descheduled holds nothing up.
class Team {
 public:
  explicit Team(int threads) : ranges_(threads) {
    try {
      for (int worker = 1; worker < threads; ++worker) {
        helpers_.emplace_back([this, worker] { help(worker); });
      }
    } catch (const std::system_error& error) {
      stop();
      fail("cannot start ", threads, " threads: ", error.what());
    }
  }
  ~Team() { stop(); }

  void run(const Job& job, Failure& failure) {
    job_ = job;
    failure_ = &failure;
    modes_ = FloatModes::get();
    const std::int64_t workers = std::ssize(ranges_);
    for (std::int64_t i = 0; i < workers; ++i) {
      ranges_[i].next.store(ceil_div(job.tasks * i, workers), std::memory_order_relaxed);
      ranges_[i].end = ceil_div(job.tasks * (i + 1), workers);
    }
    ++epoch_;
    if (sleepers_ > 0) wake();
    work(0);
    ++epoch_;
    while (!spin_until([this] { return joined_ == 0; })) std::this_thread::yield();
    failure_ = nullptr;
  }

 private:
  struct alignas(alignment) Range {
    std::atomic<std::int64_t> next;
    std::int64_t end = 0;
  };

  void work(int worker) {
    const FloatModes callers(modes_);
    failure_->watch([&] {
      for (std::size_t i = 0; i < ranges_.size(); ++i) {
        Range& range = ranges_[(worker + i) % ranges_.size()];
        // Reading first spares a finished range the write that would take over its cache line.
        if (range.next.load(std::memory_order_relaxed) >= range.end) continue;
        for (std::int64_t task = range.next++; task < range.end; task = range.next++) {
          job_.call(job_.closure, task, worker);
        }
      }
    });
  }

  void help(int worker) {
    std::uint64_t seen = 0;
    const auto has_news = [&] { return epoch_ != seen || stopping_; };
    while (!stopping_) {
      if (!spin_until(has_news)) {
        std::unique_lock lock(mutex_);
        ++sleepers_;
        wakeup_.wait(lock, has_news);
        --sleepers_;
      }
      seen = epoch_;
      if (seen % 2 == 0) continue;
      // Either the caller sees this helper join, or this helper sees the job close.
      ++joined_;
      if (epoch_ == seen) work(worker);
      --joined_;
    }
  }

  void wake() {
    const std::lock_guard lock(mutex_);
    wakeup_.notify_all();
  }

  void stop() {
    stopping_ = true;
    wake();
    for (std::thread& helper : helpers_) helper.join();
  }

  Job job_{};
  Failure* failure_ = nullptr;
  std::uint64_t modes_ = 0;
  std::vector<Range> ranges_;
  /// Counts the openings and closings of jobs, so it is odd while helpers may join one.
  std::atomic<std::uint64_t> epoch_ = 0;
  std::atomic<int> joined_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> stopping_ = false;
  std::mutex mutex_;
  std::condition_variable wakeup_;
  std::vector<std::thread> helpers_;
};

/// Gives a team to one caller at a time. A forked child starts a team of its own at its first job.
class OwnPool final : public Pool {
 public:
  explicit OwnPool(int threads) : threads_(threads), team_(std::make_unique<Team>(threads)) {}
  ~OwnPool() override { abandon_inherited_team(process_generation()); }

  bool try_run(const Job& job) override {
    const int generation = process_generation();
    if (busy_in_.exchange(generation, std::memory_order_acquire) == generation) return false;
    abandon_inherited_team(generation);
    Failure failure;
    failure.watch([&] {
      if (!team_) team_ = std::make_unique<Team>(threads_);
      team_->run(job, failure);
    });
    busy_in_.store(0, std::memory_order_release);
    failure.rethrow();
    return true;
  }

 private:
  /// Leaks a parent's team. Its destructor would wait for threads that this process does not have.
  void abandon_inherited_team(int generation) {
    if (team_made_in_ == generation) return;
    std::ignore = team_.release();
    team_made_in_ = generation;
  }

  int threads_;
  std::unique_ptr<Team> team_;
  int team_made_in_ = process_generation();
  /// The generation of the process in which a job is running, or 0 if none is.
  std::atomic<int> busy_in_ = 0;
};

}  // namespace

Workers::Workers(int threads, const ThreadPool& lent) : count_(threads) {
  if (threads > 1 && lent) pool_ = std::make_shared<LentPool>(threads, lent);
  if (threads > 1 && !lent) pool_ = std::make_shared<OwnPool>(threads);
}

constexpr std::int64_t task_cost = 16384;

Workers Workers::for_cost(std::int64_t cost) const {
  return cost < 2 * task_cost && !is_undivided_ ? Workers() : *this;
}

void Workers::run(std::int64_t tasks, const void* closure, decltype(Job::call) call) const {
  const auto workers = static_cast<int>(std::min<std::int64_t>(count_, tasks));
  if (workers > 1 && pool_->try_run({tasks, closure, call, workers})) return;
  for (std::int64_t task = 0; task < tasks; ++task) call(closure, task, 0);
}

void Workers::run_ranges(std::int64_t items, std::int64_t cost, const void* closure,
                         void (*call)(const void*, std::int64_t, std::int64_t, int)) const {
  if (!pool_) return call(closure, 0, items, 0);
  const std::int64_t length = std::max(ceil_div(task_cost, std::max<std::int64_t>(cost, 1)),
                                       items / (std::int64_t{16} * count_));
  parallel_for(ceil_div(items, length), [&](std::int64_t task, int worker) {
    call(closure, task * length, std::min(items, (task + 1) * length), worker);
  });
}

}  // namespace tenon::detail::kernels
