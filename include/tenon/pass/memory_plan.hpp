#pragma once

/// The result of `plan_memory`, which says where each tensor lives during a run. Intermediate
/// tensors share one buffer, the *arena*, in which those that are never live together may overlap.
///
///     (infer | plan_memory)(graph).analysis<MemoryPlan>().arena_bytes

#include <cstdint>
#include <string_view>
#include <vector>

namespace tenon {

/// Where a tensor lives during a run.
struct Placement {
  enum class Space : std::uint8_t { arena, input, output, variable, constant, unplanned };

  Space space = Space::arena;
  /// A byte offset into the arena; the position among the graph's inputs, outputs or variables;
  /// the id of a constant's node; or, if it is unplanned, the number of a buffer that grows to fit.
  std::int64_t where = 0;

  friend bool operator==(const Placement&, const Placement&) = default;
};

/// A plan holds only if the nodes run in the graph's `order()`.
struct MemoryPlan {
  static constexpr std::string_view provider = "plan_memory";

  /// The place of each tensor, by the graph's `entry_index`.
  std::vector<Placement> placements;
  /// For each tensor, the input of its node whose memory it takes over or views, or -1.
  std::vector<int> in_place;
  /// The number of tensors that got no offset, because their sizes are not constants.
  int unplanned = 0;
  /// The size of the whole arena. Each device has a part of it to itself.
  std::int64_t arena_bytes = 0;
  /// The peak of live bytes in the arena, which no plan could go below.
  std::int64_t live_bytes = 0;
};

}  // namespace tenon
