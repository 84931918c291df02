#pragma once

/// The gradient of a scan runs it again and keeps every step, for a second scan that reads them in
/// the opposite order. That is a lot of memory, and none of it stays in the cache. So a long pair
/// of scans runs in *chunks* of about the square root of its steps, and only one chunk's states
/// exist at a time, in a *window*:
///
///     for each chunk:             save its first state;     run the scan on it
///     for each chunk, reversed:   restore its first state;  run the scan on it;  run the adjoint

#include "engine/engines.hpp"
#include "loops/optimise.hpp"

namespace tenon::detail::loops {

struct Chunking {
  /// The numbers of the two stages.
  std::size_t scan;
  std::size_t adjoint;
  /// All the arrays that the scan writes.
  std::set<int> states;
  bool backwards;
  std::int64_t steps;
  std::int64_t chunks;

  std::int64_t start_of(std::int64_t chunk) const { return steps * chunk / chunks; }
  /// How many steps of a state a window holds.
  std::int64_t window() const { return ceil_div(steps, chunks) + 1; }
  /// The chunk that the scan takes in this turn.
  std::int64_t chunk_in(std::int64_t turn) const { return backwards ? chunks - 1 - turn : turn; }
};

/// The pairs of scans that gain by chunks. No stage is in two of them.
std::vector<Chunking> find_chunkings(const Program& program,
                                     const std::vector<Lifetime>& lifetimes);

/// Runs one of the two stages on a chunk.
using ChunkStep = std::function<void(const Frame&, std::int64_t chunk)>;

class Checkpoints {
 public:
  /// Allocates the windows and the checkpoints.
  Checkpoints(const Program& program, Chunking chunking, Scratch& scratch);

  const Chunking& chunking() const { return chunking_; }
  /// Where step 0 of a state would be, were the window on this chunk part of the whole array.
  Address origin(int state, std::int64_t chunk) const;

  /// It leaves the windows on the last chunk that the scan takes, where `reverse` starts.
  void forward(const Frame& frame, const ChunkStep& scan) const;
  void reverse(const Frame& frame, const ChunkStep& scan, const ChunkStep& adjoint) const;

 private:
  struct State {
    std::int64_t step_bytes;
    Address window;
    /// One step for each turn.
    Address saved;
  };

  /// In the window: the step that the scan starts this turn from, or else the one that it ends on.
  std::byte* edge(const Frame& frame, const State& state, std::int64_t turn, bool is_first) const;

  Chunking chunking_;
  /// By array.
  std::map<int, State> states_;
};

}  // namespace tenon::detail::loops
