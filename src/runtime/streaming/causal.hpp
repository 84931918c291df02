#pragma once

#include <tenon/graph/graph.hpp>

namespace tenon::detail {

/// A graph for one block of a signal.
struct BlockGraph {
  Graph graph;
  /// For each of the source's inputs and then its outputs: the axis of the signal, or -1.
  std::vector<int> axes;
};

struct BlockOptions {
  std::string axis;
  std::int64_t block;
  /// Graphs for any block up to this have the same variables.
  std::int64_t max_block = block;
  /// The block's position in the signal is one more input, so that the caller may advance it by
  /// less than a block. Otherwise it is a variable.
  bool takes_position = false;
};

/// `source` has been folded.
BlockGraph for_blocks(const Graph& source, const BlockOptions& options);

}  // namespace tenon::detail
