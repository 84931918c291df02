#pragma once

/// How one launch runs some statements of a loop program. Each axis has one of three roles:
///
/// - The positions of the *grid* axes are tasks, and a *team* of threads takes one at a time.
/// - A *team axis* is spread over that team's threads. Each holds a few of its elements in
///   registers. No value depends on two such axes.
/// - Any other axis is a loop that the whole team runs.
///
/// So in a softmax the rows are the grid, and the columns are a team axis. If a row fits the team's
/// registers, it is read from memory once for all three passes. On a CPU there is no grid, and
/// a team is one thread, so every axis is a loop.

#include "loops/accesses.hpp"
#include "loops/optimise.hpp"

namespace tenon::detail::kernels::print {

using loops::Id;
using loops::Ids;
using loops::none;

struct TeamAxis {
  /// How many neighbouring elements a thread holds, and how many such packs, a team's width apart.
  int width = 1;
  int packs = 1;
  /// The team holds all of the axis. Otherwise a loop takes it in chunks.
  bool is_whole = false;

  int held() const { return width * packs; }
};

struct LoopKernel {
  loops::Stage stage;
  /// The position along the stage's time axis is an argument, and the host loops over it.
  bool is_one_step = false;
  /// From the outermost. Their counts are all `is_known_to_host`.
  Ids grid{};
  int team = 1;
  std::map<Id, TeamAxis> team_axes{};

  bool loops_over_time() const { return stage.time != none && !is_one_step; }
  /// A scan has few threads that run long, so its blocks are small enough to reach every processor.
  int threads() const { return team > 32 ? team : loops_over_time() ? 64 : 128; }
};

/// Whether it is integer arithmetic on literals and open sizes.
bool is_known_to_host(const loops::Program& program, Id id);
std::int64_t value_on_host(const loops::Program& program, Id id, const Ints& sizes);

/// The number of positions of these axes. Where the program leaves that open, this is a guess, so
/// that no choice depends on the sizes of a run.
double likely_volume(const loops::Program& program, const Ids& axes);

}  // namespace tenon::detail::kernels::print
