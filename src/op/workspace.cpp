#include <algorithm>
#include <atomic>
#include <exception>
#include <memory>
#include <mutex>

#include <tenon/core/list.hpp>
#include <tenon/op/workspace.hpp>

namespace tenon {
namespace {

/// Keeps the exception of the earliest task that threw, which is the one that a single thread would
/// have stopped at.
class EarliestFailure {
 public:
  template <class Work>
  void watch(std::int64_t task, const Work& work) {
    if (task > task_) return;
    try {
      work();
    } catch (...) {
      const std::lock_guard lock(mutex_);
      if (task > task_) return;
      task_ = task;
      error_ = std::current_exception();
    }
  }
  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  std::atomic<std::int64_t> task_ = std::numeric_limits<std::int64_t>::max();
  std::exception_ptr error_;
  std::mutex mutex_;
};

}  // namespace

void* ScratchSpace::take_bytes(std::int64_t count, std::size_t size, std::size_t alignment) {
  require(count >= 0, "its kernel takes ", count, " elements of scratch space");
  if (count == 0) return nullptr;
  const auto bytes =
      static_cast<std::size_t>(detail::checked_multiply(count, static_cast<std::int64_t>(size)));
  void* first = rest_.data();
  std::size_t room = rest_.size();
  require(std::align(alignment, bytes, first, room) != nullptr, "its kernel takes ", bytes,
          " bytes of scratch space where ", rest_.size(), " are left; raise .", member_,
          " in its scratch()");
  rest_ = rest_.last(room - bytes);
  return first;
}

void Workspace::run_ranges(std::int64_t count, std::int64_t grain, const void* closure,
                           Range range) {
  // The inner loop would hand out the scratch space that the outer one is using.
  require(!is_running_, "its kernel calls parallel_for inside parallel_for");
  // With several tasks for each thread, one that is done early can take over from another.
  const auto length = std::max<std::int64_t>({count / runner_.count / 16, grain, 1});
  const std::size_t share = per_thread_.size() / runner_.count;
  EarliestFailure failure;
  const auto work = [&](std::int64_t task, int thread) {
    const ScratchSpace own(per_thread_.subspan(thread * share, share), "per_thread");
    const std::int64_t first = task * length;
    failure.watch(task, [&] { range(closure, first, std::min(count, first + length), own); });
  };
  const std::int64_t tasks = count > 0 ? (count - 1) / length + 1 : 0;
  is_running_ = true;
  if (runner_.run == nullptr) {
    for (std::int64_t task = 0; task < tasks; ++task) work(task, 0);
  } else {
    runner_.run(runner_.pool, tasks, &work, [](const void* held, std::int64_t task, int thread) {
      (*static_cast<decltype(&work)>(held))(task, thread);
    });
  }
  is_running_ = false;
  failure.rethrow();
}

}  // namespace tenon
