#pragma once

/// Support for a process that forks while it has threads.
///
/// The child of a `fork` has its parent's memory, but only the thread that called it. So it must
/// never wait for another thread, or for a lock that one held. Shared state therefore records the
/// *generation* of the process that uses it, and a child abandons what it finds in use by an
/// earlier one. Nothing is locked around the fork itself, so forking never waits for Tenon.

#include <atomic>
#include <memory>

namespace tenon::detail {

/// Returns a positive number that is the same throughout a process, and greater in its children.
int process_generation();

/// A cache that threads share, and that is reached only through its lock:
///
///     Guarded<std::map<Key, Program>> programs;
///     programs.lock()->emplace(key, program);
///
/// A forked child inherits the contents, unless the lock was held at the fork. They may then be
/// half changed, so the child starts with an empty cache.
template <class Cache>
class Guarded {
  struct Unlock {
    std::atomic<int>* holder;

    void operator()(Cache* /*cache*/) const {
      *holder = 0;
      holder->notify_one();
    }
  };

 public:
  Guarded() = default;
  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;
  ~Guarded() {
    if (holder_ != 0) abandon();
  }

  /// Waits for the lock, which is then held for as long as the returned pointer lives.
  [[nodiscard]] std::unique_ptr<Cache, Unlock> lock() {
    const int generation = process_generation();
    int previous = 0;
    while ((previous = holder_.exchange(generation)) == generation) holder_.wait(generation);
    if (previous != 0) abandon();
    return {&cache_, {&holder_}};
  }

 private:
  /// Leaks the contents, since even their destructor could not rely on them.
  void abandon() { std::construct_at(&cache_); }

  /// The generation of the process in which the lock is held, or 0 if it is free.
  std::atomic<int> holder_ = 0;
  Cache cache_;
};

}  // namespace tenon::detail
