#pragma once

/// What the walk in `causal.cpp` knows of each tensor, and the graph that it builds.
///
/// Layers may run at different rates, so time is counted in *frames*: the fewest input steps that
/// give every tensor a whole number of its own. Without strided windows, a frame is one step.

#include "runtime/streaming/causal.hpp"

namespace tenon::detail {

/// A tensor along the signal's axis becomes a block. Step `p` of the stream holds the element that
/// the whole tensor has at `p + shift`: the last that the input so far allows.
struct Signal {
  /// Null if the tensor follows from the length of the whole signal.
  AnyValue value{};
  /// -1 for a tensor that does not run along the signal.
  int axis = -1;
  /// Its steps in a frame.
  std::int64_t rate = 0;
  /// If positive, it has so many elements before the stream begins. If negative, the stream's first
  /// steps hold nothing of it.
  std::int64_t shift = 0;
  /// What the elements before the stream hold, as a scalar, if they are padding.
  std::optional<Tensor> lead{};
  /// How many elements it has after the input has ended.
  std::int64_t tail = 0;
  /// The error to give if that tail is never cropped. A tensor that does not flow has one if it
  /// depends on the whole signal, as a last state does. It is given if that tensor meets the
  /// signal.
  std::string complaint{};

  bool flows() const { return axis >= 0; }
};
using Signals = std::vector<Signal>;

std::vector<AnyValue> values_of(const Signals& signals);

/// Thrown by a window whose stride does not divide its input's rate. The walk then starts again.
struct FrameTooShort {
  std::int64_t factor;
};

/// The graph for one block, while it is built.
struct BlockBuilder {
  Graph target;
  const BlockOptions& options;
  /// The number of frames before the block.
  AnyValue position{};
  /// As in `BlockGraph`.
  std::optional<std::int64_t> recurrence_start{};

  /// Adds `op` under the name of `model`, and with its element types.
  std::vector<AnyValue> add(Node model, const Op& op, const std::vector<AnyValue>& inputs);
  /// The signal's steps in the longest block.
  std::int64_t most_steps(const Signal& x) const {
    return checked_multiply(options.frames, x.rate);
  }
  /// The number of the signal's own steps before the block.
  AnyValue position_of(const Signal& x) const;
};

// In `windows.cpp`. The signal is input 0, and no other input flows.

/// Returns nothing if the operator slides no window along the signal.
std::optional<Signal> stream_window(BlockBuilder& block, const Node& node, const Ports& ports,
                                    const Signals& inputs);

// In `recurrence.cpp`.

/// Turns recurrent layers of half types into f32. One run does not round their states from step to
/// step, so a stream must not from block to block.
Graph widen_recurrences(Graph graph);

/// For a `Recurrent` node.
Signals stream_recurrence(BlockBuilder& block, const Node& node, const Signals& inputs);

}  // namespace tenon::detail
