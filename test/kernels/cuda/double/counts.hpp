#pragma once

#include <atomic>

namespace tenon::test::gpu {

/// How often the driver has been asked for whatever takes a host's time.
template <class Number>
struct Counts {
  Number launches{};
  Number graph_launches{};
  Number allocations{};
  Number copies{};
  Number waits{};
};

}  // namespace tenon::test::gpu

extern "C" tenon::test::gpu::Counts<std::atomic<int>> tenon_double_counts;
