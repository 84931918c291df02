#include "cpu/workers.hpp"

#include <atomic>
#include <cfenv>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

namespace tenon::detail::kernels {
namespace {

/// Long enough to bridge the steps of a run, short enough to leave the cores free between runs.
constexpr std::chrono::microseconds spin_time{200};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Gives this thread the rounding and the treatment of subnormals that another has, for a while.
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

/// The first exception that any worker of a job meets.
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

/// Whether `ready` came true within `spin_time`. It soon starts to yield, since the thread that it
/// waits for may need this very core.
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

}  // namespace

class Pool {
 public:
  virtual ~Pool() = default;

  /// Does nothing and returns false if the pool is running another job.
  virtual bool try_run(const Workers::Job& job) = 0;
};

namespace {

class LentPool final : public Pool {
 public:
  LentPool(int threads, ThreadPool lent) : threads_(threads), lent_(std::move(lent)) {}

  bool try_run(const Workers::Job& job) override {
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

/// Each worker starts on its own range of tasks, which keeps its data in its cache from step to
/// step, and then steals from the others. The caller waits only for helpers that joined the job,
/// so one that is asleep or descheduled holds nothing up.
class OwnPool final : public Pool {
 public:
  explicit OwnPool(int threads) : ranges_(threads) {
    try {
      for (int worker = 1; worker < threads; ++worker) {
        helpers_.emplace_back([this, worker] { help(worker); });
      }
    } catch (const std::system_error& error) {
      stop();
      fail("cannot start ", threads, " threads: ", error.what());
    }
  }
  ~OwnPool() override { stop(); }

  bool try_run(const Workers::Job& job) override {
    if (taken_.exchange(true, std::memory_order_acquire)) return false;
    Failure failure;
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
    taken_.store(false, std::memory_order_release);
    failure.rethrow();
    return true;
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
        // Only looking at a range that is done leaves its cache line shared.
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

  Workers::Job job_{};
  Failure* failure_ = nullptr;
  std::uint64_t modes_ = 0;
  std::vector<Range> ranges_;
  /// Odd while a job is open to helpers.
  std::atomic<std::uint64_t> epoch_ = 0;
  std::atomic<int> joined_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> taken_ = false;
  std::atomic<bool> stopping_ = false;
  std::mutex mutex_;
  std::condition_variable wakeup_;
  std::vector<std::thread> helpers_;
};

}  // namespace

Workers::Workers(int threads, const ThreadPool& lent) : count_(threads) {
  if (threads > 1 && lent) pool_ = std::make_shared<LentPool>(threads, lent);
  if (threads > 1 && !lent) pool_ = std::make_shared<OwnPool>(threads);
}

void Workers::run(const Job& job) const {
  if (pool_ && job.tasks > 1 && pool_->try_run(job)) return;
  for (std::int64_t task = 0; task < job.tasks; ++task) job.call(job.closure, task, 0);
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
