#pragma once

/// A stage runs on *blocks*: each axis is cut into pieces, and a value is computed for a piece of
/// each axis that it depends on. This chooses the pieces, and which axis fills the vectors' lanes.
/// Nothing here looks at the number of threads, so results do not depend on it.

#include <set>

#include "engine/operand.hpp"
#include "loops/program.hpp"

namespace tenon::detail::loops {

/// Where an array is. A local one has no strides until the stage that writes it has been blocked.
struct Placement {
  Operand operand;
  bool is_laid_out = true;
  bool is_ring = false;
  /// Its first axis must be the outermost in memory, because only some steps of it exist.
  bool has_whole_steps = false;
};

struct Blocking {
  struct Axis {
    Id id;
    /// Negative if the program computes it.
    std::int64_t extent;
    std::int64_t block;
    /// Among how many tasks its blocks are divided.
    std::int64_t parts = 1;

    /// One block holds it all, so it needs no loop.
    bool is_whole() const { return extent > 0 && block >= extent; }
    std::int64_t trips() const { return extent > 0 ? ceil_div(extent, block) : 1; }
  };

  /// By their fitness to be lanes. A value's lanes are the first of these that it depends on.
  std::vector<Axis> axes;
  /// The loops that all statements share, from the outermost. The time loop is inside them.
  Ids outer;
  /// The arrays that several tasks add to. Each task has its own copy of them.
  std::set<int> contested;
  std::int64_t tasks = 1;
  /// The stage's time axis, if it has one. Its parts are not tasks, but chunks that run in turn.
  Id time = none;

  int number_of(Id axis) const {
    return static_cast<int>(std::ranges::find(axes, axis, &Axis::id) - axes.begin());
  }
  const Axis& operator[](Id axis) const { return axes[number_of(axis)]; }
  /// The numbers of those whose blocks are longer than one, in rising order.
  std::vector<int> blocked(const Ids& ids) const;
};

/// It also lays out the local arrays that the stage is the first to write, with its lanes adjacent.
Blocking block_stage(const Program& program, const Stage& stage,
                     std::vector<Placement>& placements);

}  // namespace tenon::detail::loops
