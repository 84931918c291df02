#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace tenon {

/// Where a tensor lives during a run.
struct Placement {
  enum class Space : std::uint8_t { arena, input, output, variable, constant, unplanned };

  Space space = Space::arena;
  /// A byte offset into the arena; the position among the graph's inputs, outputs or variables; or
  /// the id of a constant's node.
  std::int64_t where = 0;

  friend bool operator==(const Placement&, const Placement&) = default;
};

/// Valid for running the nodes in the graph's `order()`.
struct MemoryPlan {
  static constexpr std::string_view provider = "plan_memory";

  /// By the graph's `entry_index`.
  std::vector<Placement> placements;
  /// By `entry_index` too: the input whose memory the output takes over or views, or -1.
  std::vector<int> in_place;
  /// The tensors that got no place, because their types are not fully known.
  int unplanned = 0;
  /// Each device has a part of the arena to itself.
  std::int64_t arena_bytes = 0;
  /// The most that is live in the arena at one time, which no plan could go below.
  std::int64_t live_bytes = 0;
};

}  // namespace tenon
