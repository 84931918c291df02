#pragma once

/// Lets the caller of a run stop it part of the way, as Ctrl-C does in Python.

namespace tenon::detail {

/// A run polls this between its instructions, and between the tasks of a loop program.
struct Cancellation {
  /// Throws if the run must stop. Any of the run's threads may call it.
  void (*poll)(Cancellation& self);
};

/// That of the runs which this thread starts, or null.
inline constinit thread_local Cancellation* cancellation = nullptr;

inline void poll_for_cancellation(Cancellation* of_run = cancellation) {
  if (of_run != nullptr) of_run->poll(*of_run);
}

}  // namespace tenon::detail
