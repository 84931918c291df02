/// The two kinds of pool behind `Workers`: threads that the host lends, and threads of Tenon's own.

#include "portable/workers.hpp"

#include <atomic>
#include <cfenv>
#include <condition_variable>
#include <mutex>
#include <span>
#include <system_error>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "core/fork.hpp"
#include "portable/branching.hpp"

namespace tenon::detail::kernels {
namespace {

/// The least costs that are worth a thread, and a further task for a thread to give away.
constexpr std::int64_t worker_cost = 8192;
constexpr std::int64_t task_cost = 16384;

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

/// Runs jobs on the host's `ThreadPool`.
class LentPool final : public Pool {
 public:
  explicit LentPool(ThreadPool lent) : lent_(std::move(lent)) {}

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
    lent_(job.workers, std::cref(work));
    failure.rethrow();
    return true;
  }

 private:
  ThreadPool lent_;
};

/// Helper threads that share one job at a time with its caller, by work stealing.
///
/// Each worker starts on its own range of tasks, which keeps its data in its cache from step to
/// step. It then steals from the ends of the others' ranges, which their owners would reach last.
/// The caller waits only for helpers that joined the job, so one that is asleep or descheduled
/// holds nothing up.
///
/// Helpers wait on one cache line that only the caller writes, and each answers in a line of its
/// own. So there is no counter for all of them to queue at.
class Team {
 public:
  explicit Team(int threads) : members_(threads) {
    try {
      for (int worker = 1; worker < threads; ++worker) {
        members_[worker].thread = std::thread([this, worker] { help(worker); });
      }
    } catch (const std::system_error& error) {
      stop();
      fail("cannot start ", threads, " threads: ", error.what());
    }
  }
  ~Team() { stop(); }

  void run(const Job& job, Failure& failure) {
    const std::span members(members_.data(), job.workers);
    for (Member& member : members) {
      member.claimed.store(0, std::memory_order_relaxed);
      member.stolen.store(0, std::memory_order_relaxed);
    }
    const std::uint32_t serial = board_.notice.load(std::memory_order_relaxed).serial + 1;
    board_.job = job;
    board_.failure = &failure;
    board_.modes = FloatModes::get();
    board_.notice = {serial, job.workers};
    wake_children(0, job.workers);
    work(0);
    board_.notice = {serial, 0};
    for (const Member& member : members) {
      while (!spin_until([&] { return !member.has_joined; })) std::this_thread::yield();
    }
  }

 private:
  /// Processors fetch cache lines in pairs.
  static constexpr std::size_t apart = 2 * alignment;

  struct alignas(std::uint64_t) Notice {
    std::uint32_t serial = 0;
    /// How many workers the job wants. It is 0 once the job has closed, and negative for the end.
    int workers = 0;

    friend bool operator==(const Notice&, const Notice&) = default;
  };
  struct alignas(apart) Board {
    std::atomic<Notice> notice;
    Job job{};
    Failure* failure = nullptr;
    std::uint64_t modes = 0;
  };
  struct Member {
    /// How many tasks of its range were asked for, and how many of those went to thieves.
    alignas(apart) std::atomic<std::int64_t> claimed;
    std::atomic<std::int64_t> stolen;
    std::atomic<bool> has_joined;

    alignas(apart) std::atomic<bool> is_asleep;
    std::mutex mutex;
    std::condition_variable wakeup;
    std::thread thread;
  };

  /// Runs what is left of one worker's range. Returns whether anything was.
  bool drain(const Job& job, int owner, int worker) {
    Member& member = members_[owner];
    const std::int64_t first = job.first_task(owner);
    const std::int64_t size = job.first_task(owner + 1) - first;
    std::int64_t done = 0;
    // Reading first spares a finished range the write that would take over its cache line.
    for (; member.claimed.load(std::memory_order_relaxed) < size; ++done) {
      if (member.claimed++ >= size) break;
      job.call(job.closure, first + (owner == worker ? done : size - ++member.stolen), worker);
    }
    return done > 0;
  }

  void work(int worker) {
    const Job job = board_.job;
    const FloatModes callers(board_.modes);
    // The caller looks at every range. If each helper did too, that would take quadratic time.
    const int patience = worker == 0 ? job.workers : 8;
    board_.failure->watch([&] {
      for (int i = 0, finished = 0; i < job.workers && finished < patience; ++i) {
        finished = drain(job, (worker + i) % job.workers, worker) ? 0 : finished + 1;
      }
    });
  }

  void help(int worker) {
    // A helper that sees this many notices in a row that do not want it stops spinning.
    constexpr int most_passed = 256;
    Member& self = members_[worker];
    int passed = 0;
    for (Notice seen; seen.workers >= 0;) {
      if (passed == most_passed || !spin_until([&] { return board_.notice.load() != seen; })) {
        sleep(worker, seen);
        passed = 0;
      }
      seen = board_.notice;
      passed = worker < seen.workers ? 0 : passed + 1;
      if (passed > 0) continue;
      wake_children(worker, seen.workers);
      // Either the caller sees this helper join, or this helper sees the job close.
      self.has_joined = true;
      if (board_.notice.load() == seen) work(worker);
      self.has_joined.store(false, std::memory_order_release);
    }
  }

  void sleep(int worker, Notice seen) {
    Member& self = members_[worker];
    std::unique_lock lock(self.mutex);
    // Either its waker sees this helper asleep, or this helper sees the notice.
    self.is_asleep = true;
    const Notice now = board_.notice;
    if (now.workers < 0 || (now != seen && worker < now.workers)) self.is_asleep = false;
    self.wakeup.wait(lock, [&] { return !self.is_asleep; });
  }

  /// Waking a thread takes microseconds, so the workers form a tree in which each wakes a few.
  void wake_children(int worker, int workers) {
    constexpr int children = 4;
    const int first = children * worker + 1;
    for (int i = first; i < std::min(first + children, workers); ++i) wake(members_[i]);
  }

  static void wake(Member& member) {
    if (!member.is_asleep) return;
    std::unique_lock lock(member.mutex);
    member.is_asleep = false;
    lock.unlock();
    member.wakeup.notify_one();
  }

  void stop() {
    board_.notice = {0, -1};
    for (Member& member : members_) wake(member);
    for (Member& member : members_) {
      if (member.thread.joinable()) member.thread.join();
    }
  }

  Board board_;
  /// The first is the caller, which has no thread here.
  std::vector<Member> members_;
};

/// Gives a team to one caller at a time. A forked child starts a team of its own at its first job.
class OwnPool final : public Pool {
 public:
  explicit OwnPool(int threads) : threads_(threads), team_(std::make_unique<Team>(threads)) {}
  ~OwnPool() override { abandon_inherited_team(process_generation()); }

  bool try_run_branches(const Job& branches) override {
    Branching branching(*this, branches);
    const auto take_part = [](const void* closure, std::int64_t /*task*/, int /*worker*/) {
      (*static_cast<Branching* const*>(closure))->take_part();
    };
    Branching* const shared = &branching;
    if (!try_run(
            {branches.workers, static_cast<const void*>(&shared), take_part, branches.workers}))
      return false;
    branching.rethrow();
    return true;
  }

  bool try_run(const Job& job) override {
    if (Branching::try_post(*this, job)) return true;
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
  require(threads >= 1, "the number of threads must be at least 1, got ", threads);
  if (threads > 1 && lent) pool_ = std::make_shared<LentPool>(lent);
  if (threads > 1 && !lent) pool_ = std::make_shared<OwnPool>(threads);
}

Workers Workers::for_cost(std::int64_t cost) const {
  if (is_undivided_) return *this;
  // Two threads must save more than a barrier and their first misses cost.
  if (cost < 2 * task_cost) return {};
  return {static_cast<int>(std::min<std::int64_t>(count_, cost / worker_cost)), pool_};
}

void Workers::run(std::int64_t tasks, const void* closure, decltype(Job::call) call) const {
  const auto workers = static_cast<int>(std::min<std::int64_t>(count_, tasks));
  if (workers > 1 && pool_->try_run({tasks, closure, call, workers})) return;
  for (std::int64_t task = 0; task < tasks; ++task) call(closure, task, 0);
}

void Workers::run_branches(std::int64_t count, const void* closure,
                           decltype(Job::call) call) const {
  if (count_ > 1 && pool_->try_run_branches({count, closure, call, count_})) return;
  for (std::int64_t branch = 0; branch < count; ++branch) call(closure, branch, 0);
}

void Workers::run_ranges(std::int64_t items, std::int64_t cost, const void* closure,
                         void (*call)(const void*, std::int64_t, std::int64_t, int)) const {
  if (count_ == 1) return call(closure, 0, items, 0);
  const auto parts_of_at_least = [&](std::int64_t least) {
    return items / ceil_div(least, std::max<std::int64_t>(cost, 1));
  };
  // Each worker gets the same number of tasks.
  const std::int64_t workers = std::clamp<std::int64_t>(parts_of_at_least(worker_cost), 1, count_);
  const std::int64_t each = std::clamp<std::int64_t>(parts_of_at_least(task_cost) / workers, 1, 16);
  const std::int64_t tasks = std::min(items, workers * each);
  parallel_for(tasks, [&](std::int64_t task, int worker) {
    const auto edge = [&](std::int64_t i) { return items / tasks * i + items % tasks * i / tasks; };
    call(closure, edge(task), edge(task + 1), worker);
  });
}

}  // namespace tenon::detail::kernels
