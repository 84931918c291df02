#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/calls.hpp"

namespace tenon::detail {

class Device;
class Queue;
class Shortcuts;
namespace kernels {
class Workers;
}

/// The buffers that one run has in one memory: the host's, or a device's.
struct Frame {
  std::byte* const* buffers;
  /// Null on the host.
  Queue* queue = nullptr;
  /// The run's frames in all its memories, the host's first.
  const Frame* memories = nullptr;

  template <class T = std::byte>
  T* at(const Address& address) const {
    std::byte* base = address.constant ? address.constant.get() : buffers[address.buffer];
    return reinterpret_cast<T*>(base + address.offset);
  }
};

/// An immutable closure that its copies share. A `std::function` would need code to copy each kind
/// of closure, and would take it from the heap.
template <class Argument>
class SharedClosure {
 public:
  SharedClosure() = default;
  template <std::invocable<Argument> F>
  SharedClosure(F f)
      : closure_(make_recycled<F>(std::move(f))),
        call_([](const void* own, Argument argument) { (*static_cast<const F*>(own))(argument); }) {
  }
  /// Calls the kernel's `run`, with no closure in between.
  template <class Kernel>
  SharedClosure(std::shared_ptr<const Kernel> kernel)
      : closure_(std::move(kernel)), call_([](const void* own, Argument argument) {
          static_cast<const Kernel*>(own)->run(argument);
        }) {}

  explicit operator bool() const { return call_ != nullptr; }
  [[gnu::always_inline]] void operator()(Argument argument) const {
    call_(closure_.get(), argument);
  }

 private:
  std::shared_ptr<const void> closure_;
  void (*call_)(const void*, Argument) = nullptr;
};

/// A call made ready to run. Threads may run it at once on different frames, and it allocates
/// nothing. On a device it only adds work to the frame's queue.
using Step = SharedClosure<const Frame&>;

Step in_sequence(RecycledVector<Step> steps);

/// Hands out the part of the arena (buffer 0) that one node may use while it runs.
class Scratch {
 public:
  explicit Scratch(std::int64_t start) : end_(start) {}

  /// Aligned to a cache line. What it holds when a step starts is unspecified.
  Address allocate(std::int64_t bytes) {
    const std::int64_t start = round_up(end_, alignment);
    end_ = checked_add(start, bytes);
    return {.offset = start};
  }
  std::int64_t end() const { return end_; }

 private:
  std::int64_t end_;
};

/// A back end: one engine for each kind of call. Threads may share it, and a step keeps alive
/// whatever it needs of it.
class Engines {
 public:
  virtual ~Engines() = default;

  /// As in "cpu, avx2, 2 threads".
  virtual std::string description() const = 0;
  virtual Step prepare(const Call& call, Scratch& scratch) const = 0;
  /// How large the largest tensor of one tile should be.
  virtual std::int64_t tile_bytes() const { return std::int64_t{1} << 20; }
  /// Null if it has no kernels that do the work of several nodes.
  virtual const Shortcuts* shortcuts() const { return nullptr; }
  /// The threads for kernel-form bodies, or null if it has none.
  virtual const kernels::Workers* workers() const { return nullptr; }

  /// Where the steps' buffers must be, or null for the host.
  virtual std::shared_ptr<const Device> device() const { return nullptr; }
  /// Where a step finds an operand. Constants come from the host, so a device has a copy of each.
  virtual Address resident(const Operand& operand) const { return operand.address; }
};

}  // namespace tenon::detail
