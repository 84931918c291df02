#pragma once

#include "loops/state.hpp"

namespace tenon::detail::loops {

/// Runs the tasks of one stage.
class StageInterpreter {
 public:
  StageInterpreter(std::shared_ptr<const Program> program, Schedule schedule,
                   const Machines& machines);

  std::int64_t tasks() const { return schedule_.blocking.tasks; }
  /// What a task needs of scratch space.
  std::int64_t bytes() const { return bytes_; }

  /// The table in that space, which the caller fills with the address of each array.
  std::span<std::byte*> arrays_in(std::byte* space) const {
    return {reinterpret_cast<std::byte**>(space), program_->arrays.size()};
  }
  void run(std::int64_t task, std::int64_t chunk, std::byte* space) const;

 private:
  class Run;

  /// Returns where that many more objects start in a task's space.
  template <class T>
  std::int64_t reserve(std::int64_t count) {
    return std::exchange(
        bytes_, checked_add(bytes_, round_up(checked_multiply(count, sizeof(T)), alignment)));
  }

  std::shared_ptr<const Program> program_;
  Schedule schedule_;
  Machines machines_;
  std::int64_t bytes_ = 0;
  std::int64_t cursors_;
  std::int64_t views_;
  std::int64_t strands_;
  std::int64_t offsets_;
  std::int64_t row_;
  std::int64_t tiles_;
  std::int64_t buffers_;
};

}  // namespace tenon::detail::loops
