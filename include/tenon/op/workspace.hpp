#pragma once

/// The threads and the scratch space of a kernel-form body, which takes them as its last argument:
///
///     ScratchSizes scratch(const Ports& ports) const {
///       return {.per_thread = ports.input(0)[-1].size() * 8};
///     }
///     void compute(const auto& x, auto& y, Workspace& workspace) const {
///       workspace.parallel_for(x.shape(0), [&](std::size_t row, ScratchSpace own) {
///         const std::span<double> sorted = own.take<double>(x.shape(1));
///         ...
///       });
///     }

#include <concepts>
#include <cstddef>
#include <span>

#include <tenon/core/error.hpp>

namespace tenon {

/// Memory that was set aside before the run. What it holds at first is unspecified.
class ScratchSpace {
 public:
  ScratchSpace() = default;
  /// Internal. `member` is that of `ScratchSizes` which asked for the bytes.
  ScratchSpace(std::span<std::byte> bytes, const char* member) : rest_(bytes), member_(member) {}

  /// Returns the next `count` elements, aligned for `T`. Throws if there is no room for them.
  template <class T>
  std::span<T> take(std::integral auto count) {
    static_assert(std::is_trivially_copyable_v<T>, "scratch space holds only plain data");
    void* first = take_bytes(static_cast<std::int64_t>(count), sizeof(T), alignof(T));
    return {static_cast<T*>(first), static_cast<std::size_t>(count)};
  }

 private:
  void* take_bytes(std::int64_t count, std::size_t size, std::size_t alignment);

  std::span<std::byte> rest_;
  const char* member_ = "shared";
};

namespace detail {

/// Whatever runs the tasks of a `parallel_for`. Two tasks that overlap in time have different
/// `thread` numbers, which are below `count`.
struct TaskRunner {
  using Task = void (*)(const void* closure, std::int64_t task, int thread);

  int count = 1;
  const void* pool = nullptr;
  /// If it is null, the caller runs the tasks in order.
  void (*run)(const void* pool, std::int64_t tasks, const void* closure, Task task) = nullptr;
};

}  // namespace detail

/// It is itself the scratch space that all threads share.
class Workspace : public ScratchSpace {
 public:
  Workspace() = default;
  /// Internal. `per_thread` has an equal part for each thread.
  Workspace(const detail::TaskRunner& runner, std::span<std::byte> shared,
            std::span<std::byte> per_thread)
      : ScratchSpace(shared, "shared"), runner_(runner), per_thread_(per_thread) {}
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace() = default;

  /// The back end's number of threads, for a library that brings its own.
  int thread_count() const { return runner_.count; }

  /// Calls `body(i)` or `body(i, scratch)` for each `i` below `count`, on any threads and in any
  /// order. Each call has all of its thread's scratch space. A thread takes at least `grain` calls
  /// at a time. If calls throw, this throws what the one with the least `i` did.
  template <std::integral Index, class Body>
  void parallel_for(Index count, const Body& body, std::int64_t grain = 1) {
    constexpr bool takes_scratch = std::is_invocable_v<const Body&, Index, ScratchSpace>;
    static_assert(takes_scratch || std::is_invocable_v<const Body&, Index>,
                  "the body of parallel_for takes an index, and then perhaps a ScratchSpace");
    const Range range = [](const void* closure, std::int64_t first, std::int64_t last,
                           [[maybe_unused]] const ScratchSpace& own) {
      [[maybe_unused]] const Body& each = *static_cast<const Body*>(closure);
      for (std::int64_t i = first; i < last; ++i) {
        if constexpr (takes_scratch) {
          each(static_cast<Index>(i), ScratchSpace(own));
        } else if constexpr (std::is_invocable_v<const Body&, Index>) {
          each(static_cast<Index>(i));
        }
      }
    };
    run_ranges(static_cast<std::int64_t>(count), grain, &body, range);
  }

 private:
  using Range = void (*)(const void* closure, std::int64_t first, std::int64_t last,
                         const ScratchSpace& own);

  void run_ranges(std::int64_t count, std::int64_t grain, const void* closure, Range range);

  detail::TaskRunner runner_;
  std::span<std::byte> per_thread_;
  bool is_running_ = false;
};

}  // namespace tenon
