#pragma once

/// The queues and the growing memory of one context.

#include <utility>

#include "runtime/pages.hpp"
#include "runtime/target.hpp"

namespace tenon::detail {

class Machine {
 public:
  explicit Machine(std::shared_ptr<const Target> target);
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  ~Machine() = default;

  const Target& target() const { return *target_; }
  /// Null for the host.
  Queue* queue(int memory) const { return queues_[memory].get(); }

  /// It counts against the limit on memory for as long as it lives, which the machine must outlast.
  std::shared_ptr<std::byte> allocate(int memory, std::int64_t bytes);
  /// The same for a block that comes from elsewhere, and that there is room for.
  std::shared_ptr<std::byte> counted(const std::shared_ptr<std::byte>& block, std::int64_t bytes);
  std::int64_t allocated() const { return allocated_; }
  /// Throws if this much more would be past that limit.
  void check_room(std::int64_t bytes);
  /// Whether that or `allocate` has thrown since the last call of this.
  bool take_shortage() { return std::exchange(has_run_short_, false); }
  /// For a device, either side may be on the host.
  void copy(int memory, std::byte* to, const std::byte* from, std::int64_t bytes) const;
  /// Returns when all devices are idle. Throws if any of their work failed.
  void wait() const;
  /// Waits without throwing, so that what the queued work uses may be freed.
  void shut_down() { queues_.clear(); }

 private:
  std::shared_ptr<const Target> target_;
  std::int64_t allocated_ = 0;
  bool has_run_short_ = false;
  std::vector<std::unique_ptr<Queue>> queues_;
};

/// A buffer that grows as it must, and never shrinks.
class Slot {
 public:
  std::byte* data() const { return data_; }
  std::int64_t capacity() const { return capacity_; }

  /// Uses the caller's memory until that is too small.
  void lend(std::byte* data, std::int64_t bytes) {
    if (owner_) return;
    data_ = data;
    capacity_ = bytes;
  }
  /// If it has to move, its first `kept` bytes move with it.
  std::byte* reserve(Machine& machine, int memory, std::int64_t bytes, std::int64_t kept = 0) {
    if (bytes > capacity_) grow(machine, memory, bytes, kept);
    return data_;
  }

 private:
  void grow(Machine& machine, int memory, std::int64_t bytes, std::int64_t kept);

  std::byte* data_ = nullptr;
  /// Even an empty tensor gets an address.
  std::int64_t capacity_ = -1;
  std::shared_ptr<std::byte> owner_;
  /// Where a large one of the host's is.
  std::shared_ptr<Pages> pages_;
};

}  // namespace tenon::detail
