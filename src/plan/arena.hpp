#pragma once

/// Packs blocks of known sizes and lifetimes into as small an arena as it can. This problem,
/// dynamic storage allocation, is NP-hard, so two heuristics are tried and the better result is
/// kept.

#include <cstdint>
#include <span>
#include <vector>

namespace tenon::detail {

/// A block of memory that is needed from step `first` to step `last`, inclusive.
struct Lifetime {
  std::int64_t bytes;
  int first;
  int last;
};

struct ArenaLayout {
  std::vector<std::int64_t> offsets;
  std::int64_t bytes = 0;
};

/// Aligned offsets at which no two blocks that are live together overlap.
ArenaLayout lay_out_arena(std::span<const Lifetime> blocks);

/// The largest sum of aligned blocks that are live together, which no layout can go below.
std::int64_t peak_live_bytes(std::span<const Lifetime> blocks);

}  // namespace tenon::detail
