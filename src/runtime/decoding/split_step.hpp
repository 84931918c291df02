#pragma once

/// A CUDA graph freezes all sizes, and each step of a decoder has a longer past. But once the cache
/// is written in place, little is left that depends on that: some positions, and the mask. So those
/// nodes move to a graph for the host, whose results have fixed sizes, and reach the GPU as data:
///
///     %mask: [1,past+1] = ...                   host:    %position = past
///     WriteSteps(%cache, %new, after past)               %padded: [1,capacity] = Pad(%mask)
///     Attention(%q, %cache, %mask, ...)    =>   device:  WriteStepAt(%cache, %new, %position)
///                                                        Attention(%q, %cache, %padded, ...)

#include <tenon/graph/graph.hpp>

namespace tenon::detail {

struct SplitStep {
  /// It has the inputs of the whole step, and the open sizes.
  Graph host;
  /// It has the variables and the outputs, and no open size.
  Graph device;
  /// For each input of `device`, its position among the inputs of `host` and then its outputs.
  std::vector<std::size_t> sources;
};

/// For a step of one token, after `append_in_place`. Returns nothing if the host would need a value
/// that comes from the cache, as where attention has not been raised.
std::optional<SplitStep> split_step(const Graph& step, std::int64_t capacity);

}  // namespace tenon::detail
