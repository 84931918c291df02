#pragma once

#include <tenon/core/list.hpp>

namespace tenon {

/// Bounds what a model may ask for. A `Registry` holds the limits, so they reach every loader,
/// graph and program that uses it. `docs/limits.md` says where each applies.
///
///     load_onnx(file, Registry(onnx_ops::all).with_limits({.memory_bytes = 1 << 30}));
struct Limits {
  /// The number of axes of a tensor. Raising it has no effect.
  std::int64_t rank = max_rank;
  /// The depth of graphs within graphs, in a file.
  std::int64_t nesting = 12;
  /// The depth of calls between ONNX's functions.
  std::int64_t call_depth = 64;
  /// The number of nodes in one graph. A node counts once for each of its outputs.
  std::int64_t nodes = 2'000'000;
  /// The number of iterations of one loop in one run.
  std::int64_t loop_trips = 10'000'000;
  /// The size of the constants that folding may add to a graph. Each run computes the rest.
  std::int64_t folded_bytes = std::int64_t{4} << 30;
  /// The size of a constant that is generated rather than read, such as an operator's table or the
  /// dense form of a sparse tensor.
  std::int64_t table_bytes = std::int64_t{1} << 30;
  /// The size of a program's arena, inputs, outputs and variables together.
  std::int64_t memory_bytes = std::int64_t{128} << 30;
};

}  // namespace tenon
