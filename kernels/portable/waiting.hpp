#pragma once

/// How the threads of a job wait for each other, and what they tell its caller.

#include <atomic>
#include <chrono>
#include <exception>
#include <thread>

namespace tenon::detail::kernels {

/// How long a thread spins before it sleeps. This bridges the steps of a run, and yet leaves the
/// cores free between runs.
inline constexpr std::chrono::microseconds spin_time{200};

inline void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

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

}  // namespace tenon::detail::kernels
