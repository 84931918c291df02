#pragma once

#include <tenon/core/list.hpp>

namespace tenon {

/// How much a model may ask for. A `Registry` holds them, so they reach every loader, graph and
/// program that uses it. `docs/limits.md` says where each applies.
struct Limits {
  /// Of any tensor. Raising it has no effect.
  std::int64_t rank = max_rank;
  /// Of graphs within graphs, in a file.
  std::int64_t nesting = 12;
  /// Of ONNX's functions within functions.
  std::int64_t call_depth = 64;
  /// In one graph. A node counts once for each of its outputs.
  std::int64_t nodes = 2'000'000;
  /// Of one loop in one run.
  std::int64_t loop_trips = 10'000'000;
  /// What constant folding may add to a graph. It leaves the rest to each run.
  std::int64_t folded_bytes = std::int64_t{4} << 30;
  /// Of a constant that is made rather than read: an operator's table, or a sparse tensor's zeros.
  std::int64_t table_bytes = std::int64_t{1} << 30;
  /// Of a program's arena, inputs, outputs and variables together.
  std::int64_t memory_bytes = std::int64_t{128} << 30;
};

}  // namespace tenon
