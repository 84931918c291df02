#include "cpu/workers.hpp"

#include <atomic>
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

/// Whether `ready` came true within `spin_time`.
template <class Ready>
bool spin_until(const Ready& ready) {
  if (ready()) return true;
  const auto deadline = std::chrono::steady_clock::now() + spin_time;
  do {
    for (int i = 0; i < 32; ++i) {
      relax();
      if (ready()) return true;
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

}  // namespace

/// Each worker starts on its own range of tasks, which keeps its data in its cache from step to
/// step, and then steals from the others. The caller waits only for helpers that joined the job,
/// so one that is asleep or descheduled holds nothing up.
class ThreadPool {
 public:
  explicit ThreadPool(int threads) : ranges_(threads) {
    try {
      for (int worker = 1; worker < threads; ++worker) {
        helpers_.emplace_back([this, worker] { help(worker); });
      }
    } catch (const std::system_error& error) {
      stop();
      fail("cannot start ", threads, " threads: ", error.what());
    }
  }
  ~ThreadPool() { stop(); }

  /// Does nothing and returns false if the pool is running another job.
  bool try_run(const Workers::Job& job) {
    if (taken_.exchange(true, std::memory_order_acquire)) return false;
    job_ = job;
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

    const std::exception_ptr error = std::exchange(error_, nullptr);
    taken_.store(false, std::memory_order_release);
    if (error) std::rethrow_exception(error);
    return true;
  }

 private:
  struct alignas(alignment) Range {
    std::atomic<std::int64_t> next;
    std::int64_t end = 0;
  };

  void work(int worker) {
    try {
      for (std::size_t i = 0; i < ranges_.size(); ++i) {
        Range& range = ranges_[(worker + i) % ranges_.size()];
        for (std::int64_t task = range.next++; task < range.end; task = range.next++) {
          job_.call(job_.closure, task, worker);
        }
      }
    } catch (...) {
      const std::lock_guard lock(mutex_);
      error_ = std::current_exception();
    }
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
  std::vector<Range> ranges_;
  /// Odd while a job is open to helpers.
  std::atomic<std::uint64_t> epoch_ = 0;
  std::atomic<int> joined_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> taken_ = false;
  std::atomic<bool> stopping_ = false;
  std::mutex mutex_;
  std::condition_variable wakeup_;
  std::exception_ptr error_;
  std::vector<std::thread> helpers_;
};

Workers::Workers(int threads)
    : pool_(threads > 1 ? std::make_shared<ThreadPool>(threads) : nullptr), count_(threads) {}

void Workers::share(const Job& job) const {
  if (pool_->try_run(job)) return;
  for (std::int64_t task = 0; task < job.tasks; ++task) job.call(job.closure, task, 0);
}

}  // namespace tenon::detail::kernels
