#pragma once

/// What the runtime needs of a back end that has memory of its own.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

namespace tenon::detail {

/// One context's work on a device. It is done in order, but not at once.
class Queue {
 public:
  using Work = std::function<void()>;

  /// Waits for the work that is left.
  virtual ~Queue() = default;

  /// Either side may be on the host, where it must be left alone until `wait` returns.
  virtual void copy(std::byte* to, const std::byte* from, std::int64_t bytes) = 0;
  /// Calls `launch` with the device's own kind of stream, ready for a user's kernel.
  virtual void lend(const std::function<void(void* stream)>& launch) = 0;
  /// Adds what `work` adds, perhaps from a recording of an earlier call with the same `buffers`.
  /// So `work` must do nothing else, and never wait.
  virtual void replay(std::span<std::byte* const> buffers, const Work& work) = 0;
  /// Makes what `work` adds behave as if it had been added to a user's stream.
  virtual void splice_into(void* stream, const Work& work) = 0;
  /// Returns when all is done. Throws if any of it failed.
  virtual void wait() = 0;

  /// The label of the task that is being added, for errors that only `wait` can report.
  const std::string* task = nullptr;
};

class Device {
 public:
  virtual ~Device() = default;

  /// Aligned to a cache line, and not to be read by the host.
  virtual std::shared_ptr<std::byte> allocate(std::int64_t bytes) const = 0;
  virtual std::unique_ptr<Queue> make_queue() const = 0;
  /// Does what preparing its steps has put off, and their first run would otherwise have to do.
  virtual void finish_preparing() const = 0;
};

}  // namespace tenon::detail
