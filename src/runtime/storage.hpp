#pragma once

#include "runtime/plan.hpp"

namespace tenon::detail {

/// A context's buffers in each memory of its program, and its queue on each device.
class Storage {
 public:
  /// It may be given the host's arena, and another's variables, which must be like its own.
  explicit Storage(Program program, const std::shared_ptr<std::byte>& arena = {},
                   const Storage* sibling = nullptr);

  const Program& program() const { return program_; }
  /// Where the caller has the inputs and then the outputs of the next run.
  std::span<std::byte*> given() { return given_; }

  /// Calls `work` between copying inputs to their devices and outputs back, and waits for it all.
  void run_from_host(const Queue::Work& work);
  /// For inputs and outputs that are on their device already.
  void enqueue(void* stream);
  void run_tasks();
  void run(const Task& task) const { task.run(frames_[task.memory]); }
  void wait();

  void read_variable(std::size_t variable, std::byte* to);
  void write_variable(std::size_t variable, const std::byte* from);
  void reset_variables();
  /// Both are on the host.
  void copy_variables(const Storage& from);

 private:
  const Plan& plan() const { return program_.plan(); }
  // `buffer` is a position in the plan's `buffers`.
  std::byte*& address(std::size_t buffer) {
    return tables_[plan().buffers[buffer].memory][1 + buffer];
  }
  Queue* queue(std::size_t buffer) const { return frames_[plan().buffers[buffer].memory].queue; }
  /// The context's own memory for a buffer, allocated on first use.
  std::byte* own(std::size_t buffer);
  void copy(std::size_t buffer, std::byte* to, const std::byte* from) const;
  void check_overlap();

  Program program_;
  std::vector<std::byte*> given_;
  /// The positions in `given_`, for `check_overlap` to sort. A run must not allocate them.
  std::vector<std::size_t> by_address_;
  std::vector<std::shared_ptr<std::byte>> arenas_;
  std::vector<std::shared_ptr<std::byte>> owned_;
  // The rest are by memory. Queues come after all that their work uses, so they are destroyed
  // first.
  std::vector<std::vector<std::byte*>> tables_;
  std::vector<Frame> frames_;
  std::vector<std::unique_ptr<Queue>> queues_;
};

}  // namespace tenon::detail
