#pragma once

#include <atomic>

namespace tenon::test {

/// How often the driver has been asked for whatever takes a host's time.
template <class Number>
struct DriverCalls {
  Number launches{};
  Number graph_launches{};
  Number allocations{};
  Number copies{};
  Number waits{};
};

}  // namespace tenon::test

extern "C" tenon::test::DriverCalls<std::atomic<int>> tenon_double_calls;
