#pragma once

/// Rewrites a causal graph so that it takes one block of its signal, and keeps the past in
/// variables.

#include <tenon/runtime/compile.hpp>

namespace tenon::detail {

/// How an input or an output runs along the signal.
struct SignalAxis {
  /// -1 if it does not.
  int axis = -1;
  /// Its steps in a frame.
  std::int64_t rate = 0;
};

struct BlockGraph {
  Graph graph;
  /// For each of the source's inputs and then its outputs.
  std::vector<SignalAxis> axes;
  /// If there are recurrent layers, the frame at which the last of them takes its first step. Until
  /// then, a caller that gives the position must go one frame at a time. It can never run more
  /// frames than it has, since the states would not forget the others.
  std::optional<std::int64_t> recurrence_start;
};

struct BlockOptions {
  std::string axis;
  /// The input steps in a frame, from `stride_of`.
  std::int64_t stride = 1;
  std::int64_t frames = 1;
  /// The axis stays open, for any number of frames up to that. The number of frames before the
  /// block is then one more input, so that the caller may advance it by less than a block.
  /// Otherwise it is a variable.
  bool is_open = false;
};

/// Folds the graph and prepares its weights, but leaves recurrent layers whole. `stride_of` and
/// `for_blocks` take the result.
Graph prepare_for_blocks(Graph graph, const CompileOptions& options);

/// The fewest input steps that give every tensor along the axis a whole number of its own.
std::int64_t stride_of(const Graph& source, const std::string& axis);

inline void check_whole_frames(std::int64_t steps, std::int64_t stride) {
  if (steps >= 0 && steps % stride == 0) return;
  fail("a block of ", steps, " steps is not a multiple of the model's stride, which is ", stride);
}

BlockGraph for_blocks(const Graph& source, const BlockOptions& options);

}  // namespace tenon::detail
